--- A model as Keras sees it: layers with arrays, in models that may be nested.
local description = require "dptlua.nn.description"
local errors = require "dptlua.errors"
local module = require "dptlua.nn.module"

local outline = {}

local KERNEL = { { "weight", "kernel" }, { "bias", "bias" } }
local GAMMA, BETA = { "scale", "gamma" }, { "shift", "beta" }
local MEAN, VARIANCE = { "moving_mean", "moving_mean" }, { "moving_variance", "moving_variance" }

--- Each class in Keras's spelling, with our names and its own for the arrays, in its order.
local CLASSES = {
   Dense = { "dense", KERNEL },
   Conv1d = { "conv1d", KERNEL },
   Conv2d = { "conv2d", KERNEL },
   DepthwiseConv2d = { "depthwise_conv2d", { { "weight", "depthwise_kernel" }, KERNEL[2] } },
   LayerNorm = { "layer_normalization", { GAMMA, BETA } },
   BatchNorm = { "batch_normalization", { GAMMA, BETA, MEAN, VARIANCE } },
}

---@class dpt.keras.Node
---@field layer dpt.Layer
---@field class string
---@field name string? the layer's, or that of the field that holds it
---@field title string for messages
---@field children dpt.keras.Node[]? of a model

--- The layers directly inside one, each once, with their labels.
---@param parent dpt.Module
---@return { layer: dpt.Module, label: string }[]
---@return boolean has_arrays of its own
local function members(parent)
   local list, seen, has_arrays = {}, {}, false
   local kind = description.type_of(parent)
   if kind == "Sequential" or kind == "Graph" then
      -- A walk would leave out one that it has met inside an earlier member.
      for index, layer in ipairs(parent) do
         list[#list + 1] = not seen[layer] and { layer = layer, label = layer.name or index } or nil
         seen[layer] = true
      end
      return list, false
   end
   for _, entry in ipairs(module.base.state(parent)) do
      seen[entry.tensor] = true
   end
   module.walk(parent, function(path, value, owner)
      has_arrays = has_arrays or owner == parent and seen[value] or false
      if owner == parent and module.is_layer(value) then
         list[#list + 1] = { layer = value, label = path }
      end
   end)
   return list, has_arrays
end

---@param layer dpt.Module
---@param path string
---@return dpt.keras.Node? node nil for a layer that holds nothing
local function node_of(layer, path)
   local kind = description.type_of(layer)
   local title = path == "" and layer.type or ("layer %s (%s)"):format(path, layer.type)
   local node = { layer = layer, title = title, name = path:match "[^.]+$" }
   if CLASSES[kind] then
      node.class = CLASSES[kind][1]
      return node
   elseif layer.build and not layer.built then
      errors.raise("%s has never run; call the model or initialize it first", title)
   end
   local inside, has_arrays = members(layer)
   if has_arrays then
      errors.raise("%s has arrays of a kind that dptlua cannot match with Keras's", title)
   end
   node.class, node.children = kind == "Sequential" and "sequential" or "functional", {}
   for _, member in ipairs(inside) do
      local label = (path == "" and "" or path .. ".") .. member.label
      node.children[#node.children + 1] = node_of(member.layer, label)
   end
   return (inside[1] or kind == "Sequential" or kind == "Graph") and node or nil
end

--- What Keras would list as the model's layers, less those that hold nothing.
---@param model dpt.Module
---@return dpt.keras.Node[]
function outline.of(model)
   local root = node_of(model, "")
   return root and (root.children or { root }) or {}
end

--- Keras 3 numbers the layers of each class, and stores a shared one only where it first meets it.
---@param nodes dpt.keras.Node[]
---@return { node: dpt.keras.Node, group: string }[] leaves
function outline.groups(nodes)
   local found, seen = {}, {}
   local function descend(list, prefix)
      local counts = {}
      for _, node in ipairs(list) do
         local count = counts[node.class] or 0
         local group = ("%slayers/%s%s"):format(
            prefix,
            node.class,
            count > 0 and "_" .. count or ""
         )
         counts[node.class] = count + 1
         if not seen[node.layer] then
            seen[node.layer] = true
            local has_arrays = not node.children and outline.slots(node)[1]
            found[#found + 1] = has_arrays and { node = node, group = group .. "/vars" } or nil
            descend(node.children or {}, group .. "/")
         end
      end
   end
   descend(nodes, "")
   return found
end

--- The nodes with arrays at any depth, each layer once.
---@param nodes dpt.keras.Node[]
---@return dpt.keras.Node[]
function outline.leaves(nodes)
   local leaves = {}
   for index, leaf in ipairs(outline.groups(nodes)) do
      leaves[index] = leaf.node
   end
   return leaves
end

---@class dpt.keras.Slot
---@field layer dpt.Layer
---@field field string
---@field name string Keras's
---@field is_trained boolean

--- The arrays that Keras has for a layer, in its order.
---@param node dpt.keras.Node
---@return dpt.keras.Slot[]
function outline.slots(node)
   local layer, slots = node.layer, {}
   for _, names in ipairs(CLASSES[description.type_of(layer)][2]) do
      if layer.settings[names[1]] ~= false then
         local is_trained = not module.frozen[layer] and not names[1]:find "^moving_"
         slots[#slots + 1] =
            { layer = layer, field = names[1], name = names[2], is_trained = is_trained }
      end
   end
   return slots
end

--- A kernel's outputs come first for us and last for Keras, which splits a depthwise one's in two.
---@param slot dpt.keras.Slot
---@return integer[] shape in Keras
---@return integer[] moved ours with the outputs last
function outline.shape(slot)
   local moved = slot.layer[slot.field]:shape()
   table.insert(moved, table.remove(moved, 1))
   local multiplier = slot.field == "weight" and slot.layer.settings.multiplier
   return multiplier and { moved[1], moved[2], moved[4] // multiplier, multiplier } or moved, moved
end

--- The dimensions from 1 to `rank`, starting at `first` and going round.
---@param rank integer
---@param first integer
---@return integer[]
local function rotation(rank, first)
   local dims = {}
   for index = 1, rank do
      dims[index] = (first + index - 2) % rank + 1
   end
   return dims
end

---@param slot dpt.keras.Slot
---@return dpt.Tensor
function outline.to_keras(slot)
   local shape = outline.shape(slot)
   local moved <close> = slot.layer[slot.field]:detach():permute(rotation(#shape, 2))
   return moved:reshape(shape)
end

---@param slot dpt.keras.Slot
---@param values dpt.Tensor
---@return dpt.Tensor
function outline.from_keras(slot, values)
   local _, shape = outline.shape(slot)
   local moved <close> = values:reshape(shape)
   return moved:permute(rotation(#shape, #shape))
end

return outline
