--- What a host program's `dptlua_model` is. It calls no collective, so each rank can use its own.
local core = require "dptlua.core"
local data = require "dptlua.data"
local errors = require "dptlua.errors"
local evaluation = require "dptlua.evaluation"
local format = require "dptlua.format"
local inference = require "dptlua.inference"

local IMAGES_AT_ONCE = 32

---@param model dpt.Module
---@param images dpt.Tensor
---@return dpt.Tensor
local function predict_images(model, images)
   local dataset = inference.preprocess(data.from_tensors(images), model)
   local settings = { batch = IMAGES_AT_ONCE, alone = true }
   local loader <close> = core.loader_create(dataset._source, dataset._transforms, false, settings)
   local outputs = {}
   for x in loader:epoch(1) do
      outputs[#outputs + 1] = evaluation.predict(model, x)
   end
   return core.ops.concat(outputs)
end

---@param path string
---@return fun(input: dpt.Tensor): dpt.Tensor
return function(path)
   local model = inference.load(path)
   return function(input)
      local shape = input:shape()
      if #shape == 0 then
         errors.raise("predict: the input must be a batch, but has shape %s", format.shape(shape))
      elseif input:dtype() == "u8" and #shape == 4 and shape[1] > 0 then
         return predict_images(model, input)
      end
      return evaluation.predict(model, input)
   end
end
