--- The options by which runs and evaluations load a dataset, and the loader that they describe.
local options = require "dptlua.options"

local loading = {}

---@type dpt.OptionKind
loading.DATASET = {
   "a dataset",
   function(value)
      return type(value) == "table" and value.loader and value.preprocessing
   end,
}

---@class dpt.LoadSettings
---@field batch integer? over all ranks
---@field seed integer?
---@field device string? filled in, with the default device
---@field dtype string? of the inputs, and so of the activations
---@field readers integer?
---@field prefetch integer?

---@type table<string, dpt.OptionRule>
loading.RULES = {
   batch = { "count", 32 },
   dtype = { options.one_of { "f32", "bf16" }, "f32" },
   readers = { "count" },
   prefetch = { "whole" },
}

---@param dataset dpt.Dataset
---@param settings dpt.LoadSettings
---@param order? { shuffle: boolean, samples: integer }
---@return dpt.Loader
function loading.loader(dataset, settings, order)
   return dataset:loader {
      batch = settings.batch,
      shuffle = order and order.shuffle,
      samples_per_epoch = order and order.samples,
      seed = settings.seed,
      device = settings.device,
      dtype = settings.dtype,
      readers = settings.readers,
      prefetch = settings.prefetch,
   }
end

return loading
