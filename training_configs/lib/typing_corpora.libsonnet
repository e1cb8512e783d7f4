// Table 3 of Zhang et al. 2020. The values that it omits are those of the NFETC line of
// code; docs/papers.md has the details.
local nfetc = import 'nfetc.libsonnet';

local makeRelabeling(phases, beta, gamma, omega, delta, loss) = {
  epochs: phases[0] + phases[1] + phases[2],
  relabelers+: {
    none: { candidate_loss: loss },  // the matched baseline
    automatic+: {
      phases: phases,
      ce_weight: beta,
      kl_weight: gamma,
      distant_weight: omega,
      sharpening_weight: delta,
      candidate_loss: loss,
    },
  },
};

// The settings of Chen et al. 2019. Their network has ReLU on the BiLSTM, and no batch normalization.
local makeClustering(weight, walkLength) = {
  hidden_size: 1000,
  epochs: 20,
  model+: {
    encoders: [super.encoders[0] { activation: 'relu' }] + super.encoders[1:],
    mlp+: { batch_norm: false },
  },
  relabeler: 'clsc',
  relabelers+: { none: {}, clsc: { clustering_weight: weight, walk_length: walkLength, propagation_steps: 200 } },
};

{
  wiki: nfetc + makeRelabeling([5, 5, 10], 0.8, 0.3, 0.3, 0.1, 'best_candidate') {
    hidden_size: 180,
    position_dim: 85,
    mlp_sizes: [],
    input_dropout: 0.3,
    output_dropout: 0.1,
    hierarchy_weight: 0.4,
    learning_rate: 0.0002,
    reader+: { type_mapping: import 'wiki_types.libsonnet' },
  },

  onto: nfetc + makeRelabeling([10, 10, 10], 0.8, 0.3, 0.3, 0.1, 'all_candidates') {
    hidden_size: 1024,
    position_dim: 70,
    mlp_sizes: [700, 700],
    input_dropout: 0.3,
    output_dropout: 0.4,
    hierarchy_weight: 0.2,
    learning_rate: 0.0006,
    // Half of the test mentions are /other alone, which no training mention is.
    ancestor_classes: true,
  },

  bbn: nfetc + makeRelabeling([5, 5, 20], 0.8, 0.1, 0.4, 0.4, 'all_candidates') {
    hidden_size: 300,
    position_dim: 20,
    mlp_sizes: [560],
    input_dropout: 0.7,
    output_dropout: 0,
    hierarchy_weight: 0,
    learning_rate: 0.0007,
  },

  onto_clsc: self.onto + makeClustering(2.0, 8) { hierarchy_weight: 0.25 },
  bbn_clsc: self.bbn + makeClustering(1.5, 12) { position_dim: 40 },

  // Add this to a corpus for NFETC as Xu and Barbosa ran it.
  plain: { epochs: 20, relabeler: 'none', relabelers+: { none: {} }, model+: { hierarchical_prediction: true } },
}
