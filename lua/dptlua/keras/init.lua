--- The importer of Keras's models and weights.
local contents = require "dptlua.keras.contents"
local core = require "dptlua.core"
local description = require "dptlua.nn.description"
local errors = require "dptlua.errors"
local files = require "dptlua.keras.files"
local learning = require "dptlua.keras.learning"
local model_file = require "dptlua.model_file"
local options = require "dptlua.options"
local read_weights = require "dptlua.keras.weights"
local translate = require "dptlua.keras.architecture"

---@type dpt.Importer
local keras = { recognises = files.recognises } ---@diagnostic disable-line: missing-fields

---@type dpt.OptionKind
local WEIGHTS = {
   "a path, or false",
   function(value)
      return value == false or type(value) == "string"
   end,
}

---@param model dpt.Module
---@param path string
local function fill(model, path)
   local file <close> = contents.open_weights(path)
   errors.about(path, function()
      return read_weights(model, file)
   end)
end

--- Without a loss from the file, a final sigmoid is scored as Keras's users would.
---@param data table a description
---@return table?
local function implied_loss(data)
   while data and data.layers do
      data = data.layers[#data.layers]
   end
   return data and data.type == "Sigmoid" and { name = "binary_cross_entropy" } or nil
end

---@param source dpt.keras.Source
---@return dpt.Module
local function build(source)
   local path = source.architecture --[[@as string]]
   local architecture, compiled = contents.read_architecture(path)
   return errors.about(path, function()
      local data, shape = translate(architecture, source.weights ~= nil)
      local model = description.build(data)
      if shape then
         model:initialize(shape)
      end
      local loss = learning.loss(compiled) or implied_loss(data)
      model_file.attach(model, { scores = loss and { loss = loss } })
      return model
   end)
end

---@param path string
---@param given? { weights: string|false? }
---@return dpt.Module
function keras.load(path, given)
   local chosen = options.read("load of a Keras model", given, { weights = { WEIGHTS } }).weights
   local source = files.find(path)
   if not source.architecture then
      local text = "%s holds only weights; put the model's JSON beside it, or make the model in "
         .. "your script and call model:load_weights(path)"
      errors.raise(text, source.weights)
   elseif chosen ~= nil then
      source.weights = chosen or nil
   elseif source.is_guess and core.rank() == 0 then
      errors.warn("%s gets the weights in %s, the only ones beside it", path, source.weights)
   end
   local model = build(source)
   if source.weights then
      fill(model, source.weights)
   end
   return model:eval()
end

---@param model dpt.Module
---@param path string
---@param given nil
---@return dpt.Module model
function keras.load_weights(model, path, given)
   options.read("load_weights of a Keras file", given, {})
   fill(
      model,
      files.find(path).weights or errors.raise("%s has no weights in it or beside it", path)
   )
   return model
end

return keras
