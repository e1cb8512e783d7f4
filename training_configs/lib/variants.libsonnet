// Merges the variants of a config, given as an object by name. Where they differ, the result is
// { by_data: { name: value } }. training/configuration.py selects one once `-o` has been applied.
local merge(variants) =
  local values = std.objectValues(variants);
  local holdsForAll(predicate) = std.length(std.filter(predicate, values)) == std.length(values);
  local mergeChildren(getChild) = merge(std.mapWithKey(function(_, value) getChild(value), variants));
  if holdsForAll(function(value) value == values[0]) then values[0]
  else if holdsForAll(std.isObject) then {
    [key]: mergeChildren(function(value) std.get(value, key))
    for key in std.set(std.flatMap(std.objectFields, values))
  }
  else if holdsForAll(function(value) std.isArray(value) && std.length(value) == std.length(values[0])) then
    std.makeArray(std.length(values[0]), function(index) mergeChildren(function(value) value[index]))
  else { by_data: variants };

merge
