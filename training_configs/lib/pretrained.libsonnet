// Added to a recipe: a frozen Hugging Face encoder and a perceptron, in place of its network.
// With `name` null, the encoder is chosen by the corpus's language.
function(name) {
  embedder: { type: 'frozen_transformer', [if name != null then 'pretrained_file']: name },
  model: { encoder: { feature_dim: 768, hidden_size: 512, input_dropout: 0.3, dropout: 0.2 } },
  epochs: 10,
  learning_rate: 0.002,
  relabelers+: { automatic+: { scale_phases: true } },
}
