--- Plain stacks of convolution and pooling.
local classifier = require "dptlua.models.classifier"
local nn = require "dptlua.nn"
local options = require "dptlua.options"

local models = {}

---@param what string
---@param given table?
---@param design { filters: integer[], padding: string, dropout: number }
---@return dpt.Module
local function plain_cnn(what, given, design)
   local settings = options.read(
      what,
      given,
      { num_classes = classifier.CLASSES, dropout = { "fraction", design.dropout } }
   )
   local layers = {}
   for index, filters in ipairs(design.filters) do
      layers[index] = nn.Sequential {
         name = "stage" .. index,
         nn.Conv2d { filters, padding = design.padding },
         nn.ReLU(),
         nn.MaxPool(),
      }
   end
   table.insert(layers, nn.Flatten())
   table.insert(layers, nn.Dense { 128, name = "hidden" })
   table.insert(layers, nn.ReLU())
   table.insert(layers, nn.Dropout { settings.dropout })
   return classifier.finish(layers, settings.num_classes)
end

--- Three stages of convolution and pooling, for small images.
---@param given { [1]: integer?, num_classes: integer?, dropout: number? }
---@return dpt.Module
function models.cnn(given)
   local design = { filters = { 16, 32, 64 }, padding = "same", dropout = 0 }
   return plain_cnn("models.cnn", given, design)
end

--- Five stages without padding, for images of at least 94 pixels.
---@param given { [1]: integer?, num_classes: integer?, dropout: number? }
---@return dpt.Module
function models.cnn5(given)
   local design = { filters = { 16, 32, 32, 64, 128 }, padding = "valid", dropout = 0.3 }
   return plain_cnn("models.cnn5", given, design)
end

return models
