--- Writes weights as Keras's `load_weights` reads them.
local core = require "dptlua.core"
local description = require "dptlua.nn.description"
local errors = require "dptlua.errors"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"
local outline = require "dptlua.keras.outline"

---@param file dpt.core.Hdf5
---@param path string
---@param slot dpt.keras.Slot
local function put_slot(file, path, slot)
   local values <close> = outline.to_keras(slot)
   file:put(path, values)
end

---@param file dpt.core.Hdf5
---@param nodes dpt.keras.Node[]
local function write_keras_3(file, nodes)
   file:put_texts("vars", "name", { "model" })
   for _, leaf in ipairs(outline.groups(nodes)) do
      for index, slot in ipairs(outline.slots(leaf.node)) do
         put_slot(file, ("%s/%d"):format(leaf.group, index - 1), slot)
      end
   end
end

--- The layer's own name where that is free, so that loading by name works too.
---@param node dpt.keras.Node
---@param taken table<string, true>
---@return string
local function free_name(node, taken)
   local stem = node.layer.name or node.class
   local name, count = stem, 0
   while taken[name] do
      count = count + 1
      name = stem .. "_" .. count
   end
   taken[name] = true
   return name
end

--- A group for one of the model's layers. A nested model lists what is trained first.
---@param file dpt.core.Hdf5
---@param group string
---@param node dpt.keras.Node
local function write_group(file, group, node)
   local trained, others, taken = {}, {}, {}
   for _, leaf in ipairs(outline.leaves { node }) do
      local prefix = node.children and free_name(leaf, taken) or group
      for _, slot in ipairs(outline.slots(leaf)) do
         local name = ("%s/%s:0"):format(prefix, slot.name)
         table.insert(slot.is_trained and trained or others, name)
         put_slot(file, group .. "/" .. name, slot)
      end
   end
   file:put_texts(group, "weight_names", table.move(others, 1, #others, #trained + 1, trained))
end

---@param file dpt.core.Hdf5
---@param nodes dpt.keras.Node[]
local function write_keras_2(file, nodes)
   local names, taken = {}, {}
   for _, node in ipairs(nodes) do
      if outline.leaves({ node })[1] then
         names[#names + 1] = free_name(node, taken)
         write_group(file, names[#names], node)
      end
   end
   file:put_texts("/", "layer_names", names)
   -- Without these, Keras would convert the kernels as if they were Keras 1's or Theano's.
   file:put("keras_version", "2.0.0")
   file:put("backend", "tensorflow")
end

--- Keras orders a functional model's layers by depth, which other containers do not record.
---@param model dpt.Module
local function check_containers(model)
   module.walk(model, function(_, layer, owner)
      local kind = owner and description.type_of(owner)
      local is_ordered = not owner or kind == "Sequential" or kind == "Graph"
      if not is_ordered and module.is_layer(layer) and module.base.state(layer)[1] then
         local text = "save_keras_weights: Keras's order of layers is known for a Sequential or a "
            .. "Graph, but not for a %s"
         errors.raise(text, (owner --[[@as dpt.Module]]).type)
      end
   end)
end

--- Writes the weights for Keras to load, whole or not at all. Ranks other than 0 write nothing.
---@param model dpt.Module
---@param path string
return function(model, path)
   options.check("save_keras_weights: the path", path, "path")
   if not (path:find "%.h5$" or path:find "%.hdf5$") then
      errors.raise(
         "save_keras_weights: %s must end in .weights.h5 for Keras 3, or .h5 for Keras 2",
         path
      )
   end
   module.check_built(model, "save_keras_weights")
   local nodes = outline.of(model)
   check_containers(model)
   if core.rank() == 0 then
      local file <close> = core.hdf5_create(path)
      local write = path:find "%.weights%.h5$" and write_keras_3 or write_keras_2
      write(file, nodes)
      file:commit()
   end
end
