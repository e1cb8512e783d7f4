// Added to a recipe: a Hugging Face encoder in place of its word vectors, fine-tuned at a low learning rate.
// A `learningRate` that is not null applies to the encoder too.
function(name, learningRate=null) {
  embedder: { type: 'transformer', pretrained_file: name, dropout: 0.2 },
  model+: { masking: { words: 0.1, names: 0.5 } },  // prevents memorizing entity names
  epochs: 10,
  batch_size: 32,
  learning_rate: 0.001,
  trainer+: { optimizer+: { parameter_groups: [[['embedder[.]encoder[.]'], { lr: if learningRate == null then 0.0001 else learningRate }]] } },
  relabelers+: { automatic+: { scale_phases: true } },
}
