--- Readies a saved model and its data, for the commands and for host programs.
local T = require "dptlua.transforms"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local importers = require "dptlua.importers"
local keras_files = require "dptlua.keras.files"
local module = require "dptlua.nn.module"

local inference = {}

--- As `dpt.load`, with a warning for an architecture that comes without weights.
---@param path string
---@return dpt.Module
function inference.load(path)
   local model = importers.load(path)
   if core.rank() == 0 and keras_files.holds_model(path) and not keras_files.find(path).weights then
      errors.warn("%s has no weights beside it, so the model is untrained", path)
   end
   return model
end

---@param transforms dpt.Transform[]
---@param pattern string
---@return boolean
local function has_type(transforms, pattern)
   for _, transform in ipairs(transforms) do
      if transform.type:find(pattern) then
         return true
      end
   end
   return false
end

--- The data after the model's own preprocessing. A model that was trained on images of one size and
--- kind has none to make others so, and that much is added.
---@param dataset dpt.Dataset
---@param model dpt.Module
---@return dpt.Dataset
function inference.preprocess(dataset, model)
   local input, wanted = core.source_layout(dataset._source)[1], module.input_shapes[model] or {}
   local saved, first = model.preprocessing or {}, {}
   if input.dtype == "u8" and #wanted == 4 and type(wanted[1]) == "number" then
      if input.shape[3] ~= wanted[4] and not has_type(saved, "channels") then
         first[#first + 1] = T.channels(wanted[4])
      end
      if not has_type(saved, "resize") and not has_type(saved, "crop") then
         first[#first + 1] = T.resize({ wanted[2], wanted[3] }, { method = "antialias" })
      end
   end
   return dataset:map(first):map(saved):without_augmentation()
end

return inference
