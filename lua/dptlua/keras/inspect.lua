--- What `dptlua inspect` says of Keras's files.
local contents = require "dptlua.keras.contents"
local errors = require "dptlua.errors"
local files = require "dptlua.keras.files"
local format = require "dptlua.format"
local keras = require "dptlua.keras"
local module = require "dptlua.nn.module"
local stored = require "dptlua.keras.stored"

--- A line for each layer, with the shapes that Keras gave its arrays.
---@param path string
---@return string
local function list_arrays(path)
   local file <close> = contents.open_weights(path)
   local lines = {}
   for index, layer in ipairs(stored.read(file)) do
      local words = { format.printable(layer.name or layer.group) }
      for _, array in ipairs(layer.arrays) do
         words[#words + 1] = format.shape(stored.shape(file, array))
      end
      lines[index] = table.concat(words, " ")
   end
   return table.concat(lines, "\n")
end

---@param path string
---@return string
return function(path)
   local source = files.find(path)
   if not source.architecture then
      local weights = source.weights --[[@as string]]
      local arrays = errors.about(weights, function()
         return list_arrays(weights)
      end)
      return ("%s: weights of Keras's, without an architecture\n%s"):format(weights, arrays)
   end
   local model = keras.load(source.architecture, { weights = source.weights or false })
   local shape = module.input_shapes[model]
   return ("%s: a Keras model, %s\n%s"):format(
      source.architecture,
      not source.weights and "without weights"
         or source.weights == source.architecture and "with its weights"
         or "with the weights in " .. source.weights,
      shape and model:summary(shape) or "It does not give the shape of its input"
   )
end
