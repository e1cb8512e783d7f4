// Turns a recipe into a config: a function whose arguments all have defaults.
// docs/configs.md describes the arguments and what a recipe holds.
local libDirectory = std.substr(std.thisFile, 0, std.length(std.thisFile) - std.length('config.libsonnet'));
local withDefault(value, default) = if value == null then default else value;
local dropNulls(object) = { [key]: object[key] for key in std.objectFields(object) if object[key] != null };
local toObject(value) = if std.isString(value) then { type: value } else value;
local mergeVariants = import 'variants.libsonnet';

function(base) function(
  train=null,
  dev=null,
  test=null,
  verified=null,
  vectors=null,
  transformer=null,
  pretrained=null,
  feature_cache=null,
  seed=13,
  relabeler=null,
  relabeler_options={},
  epochs=null,
  batch_size=null,
  learning_rate=null,
  patience=null,
  precision='auto',
  devices=null,
  layout=null,
  spans=null,
  language=null,
  tag_names=null,
  tag_column=null,
  max_set_aside=null,
  type_mapping=null,
  na_label=null,
  dev_share=null,
  schema=null,
  tagger=null,
  layers=null,
)
  assert std.length(std.prune([vectors, transformer, pretrained])) <= 1 : 'give only one of vectors, transformer and pretrained';
  assert pretrained == null || pretrained == 'none' || 'on_pretrained' in base : 'pretrained requires the config typing, relations, ner or facts';
  assert devices == null || std.isArray(devices) && devices != [] : 'devices must be a list of GPU indices, with -1 for a CPU process';
  assert tagger == null || base.task == 'ner' : 'tagger requires the config ner';
  assert std.isObject(relabeler_options) : 'relabeler_options must be an object';
  local sampleNames = std.get(base, 'sample_names', { train: 'train', dev: 'dev', test: 'test' });
  local sample = {
    [split]: '%s../../fixtures/%s/%s.jsonl' % [libDirectory, base.task, sampleNames[split]]
    for split in std.objectFields(sampleNames)
  };
  local requestsPretrained = pretrained != null && pretrained != 'none';
  local defaultsToPretrained = 'on_pretrained' in base && pretrained == null && vectors == null && transformer == null;

  local makeConfig(usesSample, usesPretrained) =
    local recipe = base
                   + (if usesSample then base.on_sample else {})
                   + (if usesPretrained then (import 'pretrained.libsonnet')(pretrained) + base.on_pretrained else {})
                   + (if transformer != null then (import 'transformer.libsonnet')(transformer, learning_rate) + std.get(base, 'on_transformer', {}) else {})
                   + dropNulls({ relabeler: relabeler, epochs: epochs, batch_size: batch_size, learning_rate: learning_rate });
    local getEncoderDefault(key) = if pretrained == null then std.get(recipe, key);  // only for the default encoder
    local estimator = std.get(recipe, 'estimator', {}) + dropNulls({ tagger: withDefault(tagger, getEncoderDefault('tagger')) });
    local trainer = recipe.trainer;
    local callbacks = std.map(toObject, std.get(trainer, 'callbacks', []));
    local checkpointer = std.get(trainer, 'checkpointer', {});
    local relabelers = recipe.relabelers {
      // Phases are scaled to the epoch count, unless only they are given.
      automatic: { scale_phases: !('phases' in relabeler_options) } + std.get(recipe.relabelers, 'automatic', {})
                 + (if epochs != null then { scale_phases: true } else {}),
      [if 'warmup_steps' in relabeler_options then 'soft_label']+: { warmup_epochs: null, max_warmup_fraction: null },
    };
    local relabelerConfig = { type: recipe.relabeler } + dropNulls(std.get(relabelers, recipe.relabeler, {})) + relabeler_options;
    {
      type: 'relabel',
      train_data_path: withDefault(train, sample.train),
      validation_data_path: if usesSample then withDefault(dev, std.get(sample, 'dev')) else dev,
      test_data_path: if usesSample then withDefault(test, sample.test) else test,
      [if verified != null then 'verified_path']: verified,
      [if feature_cache != null then 'feature_cache']: feature_cache,
      [if dev_share != null || 'dev_share' in recipe then 'dev_share']: withDefault(dev_share, recipe.dev_share),
      [if std.get(recipe, 'ancestor_classes', false) then 'ancestor_classes']: true,
      [if estimator != {} then 'settings']: { estimator: estimator },

      dataset_reader: recipe.reader + dropNulls({
        layout: layout,
        spans: spans,
        language: language,
        tag_names: tag_names,
        tag_column: tag_column,
        max_set_aside: max_set_aside,
        type_mapping: type_mapping,
        schema: schema,
      }),
      data_loader: dropNulls({ type: 'relabel', batch_size: recipe.batch_size }),
      vocabulary: { type: 'empty' },  // the run fills it, from the training examples only

      model: recipe.model + dropNulls({
        embedder: recipe.embedder + dropNulls({ pretrained_file: vectors, layer_count: withDefault(layers, getEncoderDefault('layers')) }),
        precision: precision,
        na_label: na_label,
      }),
      include_in_archive: ['embedder'],

      // The arguments take precedence over the recipe's `trainer`, and that over the defaults.
      trainer: { type: 'relabel', patience: null, run_confidence_checks: false }
               + dropNulls({ num_epochs: recipe.epochs })
               + trainer
               + dropNulls({ num_epochs: epochs, patience: patience })
               + (if std.isArray(devices) && std.length(devices) == 1 then { cuda_device: devices[0] } else {})
               + {
                 optimizer: { type: 'fused_adam', lr: recipe.learning_rate }
                            + toObject(std.get(trainer, 'optimizer', {}))
                            + dropNulls({ lr: learning_rate }),
                 checkpointer: if checkpointer != null then { type: 'atomic', keep_most_recent_by_count: 1 } + toObject(checkpointer),
                 callbacks: [
                   callback
                   for callback in [{ type: 'relabel', relabeler: relabelerConfig }, { type: 'progress' }]
                   if !std.member([own.type for own in callbacks], callback.type)
                 ] + callbacks,
               },
      [if devices != null && std.length(devices) > 1 then 'distributed']: { cuda_devices: devices },

      random_seed: seed,
      numpy_seed: seed,
      pytorch_seed: seed,
    };

  local variants = {
    sample: makeConfig(true, requestsPretrained),
    files: makeConfig(false, requestsPretrained || defaultsToPretrained),
    files_with_sample_model: makeConfig(false, requestsPretrained),
  };
  // One architecture, so that `-o` can address its keys. Only its sizes depend on the data.
  local model = mergeVariants({
    sample: variants.sample.model,
    files_with_sample_model: variants.files_with_sample_model.model,
  });
  if train != null then variants.files else mergeVariants(variants) {
    model: model,
    sample: sample { config: base.name, models: { sample: model, files: variants.files.model } },
  }
