--- What an HDF5 file of Keras's holds, without the values.
local errors = require "dptlua.errors"
local format = require "dptlua.format"

local stored = {}

--- Links could otherwise lead round and round.
local MAX_GROUPS, MAX_DEPTH = 100000, 80

---@class dpt.keras.StoredLayer
---@field name string? the layer's, if the file says
---@field group string where it lies
---@field arrays string[] paths, in Keras's order

---@class dpt.keras.Stored
---@field [integer] dpt.keras.StoredLayer
---@field is_by_class boolean Keras 3's layout, which has an order only within each class
---@field backend string?

--- Keras 2.12 and 2.13 had another name for "layers".
local FORMER_LAYERS = "_layer_checkpoint_dependencies"

--- None for an array, or for what is missing.
---@param file dpt.core.Hdf5
---@param path string
---@return string[]
local function members(file, path)
   return file:shape(path) and {} or file:list(path)
end

--- A list that is too long for one attribute is split over NAME0, NAME1 and so on.
---@param file dpt.core.Hdf5
---@param group string
---@param name string
---@return string[]?
local function listed(file, group, name)
   local texts = file:texts(group, name)
   for index = 0, texts and -1 or math.maxinteger do
      local more = file:texts(group, name .. index)
      if not more then
         break
      end
      texts = table.move(more, 1, #more, #(texts or {}) + 1, texts or {})
   end
   return texts
end

--- Keras 2's group of weights, and the names of its layers.
---@param file dpt.core.Hdf5
---@return string root
---@return string[]? names
local function listed_layers(file)
   local names = listed(file, "/", "layer_names")
   if names then
      return "", names
   end
   return "/model_weights", listed(file, "/model_weights", "layer_names")
end

--- Never lists the root, which in a file of data may be huge.
---@param file dpt.core.Hdf5
---@return boolean
function stored.has_weights(file)
   for _, group in ipairs { "layers", FORMER_LAYERS } do
      local first = members(file, group)[1]
      for _, name in ipairs(first and members(file, group .. "/" .. first) or {}) do
         if name == "vars" or name == group then
            return true
         end
      end
   end
   return select(2, listed_layers(file)) ~= nil
end

--- A nested model has one group, in which only the arrays' names tell its layers apart.
---@param file dpt.core.Hdf5
---@param root string
---@param names string[]
---@return dpt.keras.Stored
local function read_by_position(file, root, names)
   local layers = { is_by_class = false }
   layers.backend = (file:texts(root .. "/", "backend") or {})[1]
   for _, name in ipairs(names) do
      local group, by_prefix = root .. "/" .. name, {}
      local arrays = listed(file, group, "weight_names")
         or errors.raise('the group of layer "%s" is missing or damaged', format.printable(name))
      for _, array in ipairs(arrays) do
         local prefix = array:match "^(.*)/" or name
         if not by_prefix[prefix] then
            by_prefix[prefix] = { name = prefix:match "[^/]*$", group = group, arrays = {} }
            layers[#layers + 1] = by_prefix[prefix]
         end
         table.insert(by_prefix[prefix].arrays, group .. "/" .. array)
      end
   end
   if (listed(file, root .. "/top_level_model_weights", "weight_names") or {})[1] then
      errors.raise "the model has weights that belong to no layer, which dptlua does not support"
   end
   return layers
end

---@param file dpt.core.Hdf5
---@param path string of a group "vars"
---@return dpt.keras.StoredLayer?
local function read_vars(file, path)
   local arrays = {}
   for index = 1, #file:list(path) do
      arrays[index] = ("%s/%d"):format(path, index - 1)
   end
   local group = path:sub(2):gsub(FORMER_LAYERS, "layers")
   local name = (file:texts(path, "name") or {})[1]
   return arrays[1] and { name = name, group = group, arrays = arrays }
end

---@param file dpt.core.Hdf5
---@return dpt.keras.Stored
local function read_by_class(file)
   local layers, visits = { is_by_class = true }, 0
   local function descend(path, depth)
      visits = visits + 1
      if visits > MAX_GROUPS or depth > MAX_DEPTH then
         errors.raise("its groups are over %d in number or %d deep", MAX_GROUPS, MAX_DEPTH)
      end
      for _, name in ipairs(members(file, path == "" and "/" or path)) do
         local inner = path .. "/" .. name
         if name == "vars" then
            layers[#layers + 1] = read_vars(file, inner)
         elseif name ~= "optimizer" and name ~= "metrics" then
            descend(inner, depth + 1)
         end
      end
   end
   descend("", 0)
   return layers
end

---@param file dpt.core.Hdf5
---@param path string of an array
---@return integer[]
function stored.shape(file, path)
   return file:shape(path) or errors.raise('"%s" is missing or damaged', format.printable(path))
end

--- The layers that have arrays.
---@param file dpt.core.Hdf5
---@return dpt.keras.Stored
function stored.read(file)
   local root, names = listed_layers(file)
   return names and read_by_position(file, root, names) or read_by_class(file)
end

return stored
