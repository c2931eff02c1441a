--- Gives a model the weights in a Keras file.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local outline = require "dptlua.keras.outline"
local scope = require "dptlua.scope"
local stored = require "dptlua.keras.stored"

---@alias dpt.keras.Match { node: dpt.keras.Node, found: dpt.keras.StoredLayer }

---@param found dpt.keras.StoredLayer
---@return string
local function label(found)
   return ('"%s"'):format(format.printable(found.name or found.group))
end

--- Names decide where they leave no doubt, since a script need not list layers in Keras's order.
---@param leaves dpt.keras.Node[]
---@param layers dpt.keras.Stored
---@return dpt.keras.Match[]?
local function match_by_name(leaves, layers)
   local by_name, matches = {}, {}
   for _, found in ipairs(layers) do
      by_name[(found.name or ""):gsub("[/.]", "_")] = found
   end
   for index, node in ipairs(leaves) do
      local name = node.name or ""
      if name:find "^%d*$" or not by_name[name] then
         return nil
      end
      matches[index], by_name[name] = { node = node, found = by_name[name] }, nil
   end
   return #matches == #layers and matches or nil
end

---@param nodes dpt.keras.Node[]
---@param layers dpt.keras.Stored
---@return dpt.keras.Match[]
local function match_by_class(nodes, layers)
   local by_group, is_nested, matches = {}, false, {}
   for _, found in ipairs(layers) do
      by_group[found.group], is_nested = found, is_nested or found.group:find "/layers/" ~= nil
   end
   for index, leaf in ipairs(outline.groups(is_nested and nodes or outline.leaves(nodes))) do
      local found = by_group[leaf.group]
         or errors.raise('the file has no "%s", for %s', leaf.group, leaf.node.title)
      matches[index], by_group[leaf.group] = { node = leaf.node, found = found }, nil
   end
   for _, found in ipairs(layers) do
      if by_group[found.group] then
         errors.raise('the model has no place for "%s"', format.printable(found.group))
      end
   end
   return matches
end

--- Within a nested model, Keras 2 writes what is trained before what is not.
---@param leaves dpt.keras.Node[]
---@return dpt.keras.Node[]
local function trained_first(leaves)
   local trained, others = {}, {}
   for _, node in ipairs(leaves) do
      table.insert(outline.slots(node)[1].is_trained and trained or others, node)
   end
   return table.move(others, 1, #others, #trained + 1, trained)
end

---@param nodes dpt.keras.Node[]
---@param layers dpt.keras.Stored
---@return dpt.keras.Match[]
local function match_by_position(nodes, layers)
   -- A layer that nested models share is stored with each of them.
   local leaves, matches = {}, {}
   for _, node in ipairs(nodes) do
      local own = outline.leaves { node }
      table.move(own, 1, #own, #leaves + 1, leaves)
   end
   leaves = #leaves == #layers and leaves or outline.leaves(nodes)
   if #leaves ~= #layers then
      local text = "the file has %s with weights, but the model has %d"
      errors.raise(text, format.plural(#layers, "layer"), #leaves)
   end
   while #matches < #layers do
      local first, last = #matches + 1, #matches + 1
      while layers[last + 1] and layers[last + 1].group == layers[first].group do
         last = last + 1
      end
      local ours = table.move(leaves, first, last, 1, {})
      local named = match_by_name(ours, table.move(layers, first, last, 1, {}))
      for index, node in ipairs(trained_first(ours)) do
         matches[first + index - 1] = named and named[index]
            or { node = node, found = layers[first + index - 1] }
      end
   end
   return matches
end

local INPUT_RANKS = { conv1d = 3, conv2d = 4, depthwise_conv2d = 4 }

--- Builds a layer that has never run, for the input that its stored array implies.
---@param node dpt.keras.Node
---@param shape integer[] of its first array in the file
local function build_for(node, shape)
   local settings, input = node.layer.settings, { 1 }
   local function largest(extent)
      return type(extent) == "table" and math.max(extent[1], extent[2]) or extent
   end
   for dim = 2, (INPUT_RANKS[node.class] or 2) - 1 do
      input[dim] = largest(settings.kernel) * largest(settings.dilation)
   end
   input[#input + 1] = math.max(shape[math.max(#shape - 1, 1)] or 1, 1) * (settings.groups or 1)
   node.layer:initialize(input)
end

--- Checks a layer's arrays and reads them.
---@param file dpt.core.Hdf5
---@param match dpt.keras.Match
---@param ready { tensor: dpt.Tensor, values: dpt.Tensor }[] is added to
local function read_layer(file, match, ready)
   local node, arrays, slots = match.node, match.found.arrays, outline.slots(match.node)
   if #slots ~= #arrays then
      local text = "%s has %s, but %s has %d"
      errors.raise(text, label(match.found), format.plural(#arrays, "array"), node.title, #slots)
   elseif not node.layer.built then
      build_for(node, stored.shape(file, arrays[1]))
   end
   for index, slot in ipairs(slots) do
      local found = format.shape(stored.shape(file, arrays[index]))
      local wanted = format.shape((outline.shape(slot)))
      if found ~= wanted then
         local text = "%s has an array of shape %s, but the %s of %s must be %s"
         errors.raise(text, label(match.found), found, slot.name, node.title, wanted)
      end
      local values <close> = file:array(arrays[index])
      if values:dtype() ~= "f32" then
         errors.raise("%s holds integers, and dptlua reads no quantized layer", label(match.found))
      end
      ready[#ready + 1] =
         { tensor = node.layer[slot.field], values = outline.from_keras(slot, values) }
   end
end

--- Reads every array before it changes any, so that a bad file leaves the model as it was.
---@param model dpt.Module
---@param file dpt.core.Hdf5
return function(model, file)
   local nodes, layers = outline.of(model), stored.read(file)
   local matches = match_by_name(outline.leaves(nodes), layers)
      or (layers.is_by_class and match_by_class or match_by_position)(nodes, layers)
   local ready, unbuilt = {}, {}
   local _ <close> = scope.on_exit(function(_, failure)
      for _, layer in ipairs(failure and unbuilt or {}) do
         layer.built = false
      end
      for _, array in ipairs(ready) do
         core.release(array.values)
      end
   end)
   for _, match in ipairs(matches) do
      if layers.backend == "theano" and INPUT_RANKS[match.node.class] then
         errors.raise "dptlua does not read the convolutions of Keras on Theano, which are flipped"
      end
      unbuilt[#unbuilt + 1] = not match.node.layer.built and match.node.layer or nil
      read_layer(file, match, ready)
   end
   for _, array in ipairs(ready) do
      array.tensor:assign(array.values)
   end
end
