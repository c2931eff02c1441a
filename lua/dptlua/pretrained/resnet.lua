--- ResNets as timm and torchvision name and order their arrays.
local errors = require "dptlua.errors"
local models = require "dptlua.models"

local resnet = { name = "ResNet" }

--- torchvision's, which its files do not carry.
resnet.defaults = {
   size = { 224, 224 },
   method = "antialias",
   crop = 0.875,
   mean = { 123.675, 116.28, 103.53 },
   std = { 58.395, 57.12, 57.375 },
}

resnet.head = { "^fc%." }
resnet.ignored = { "%.num_batches_tracked$" }
resnet.options = { "bn_momentum", "l2", "recompute" }

local BY_DEPTHS = { ["2 2 2 2"] = "resnet18", ["3 4 6 3"] = "resnet34", ["3 4 6 3+"] = "resnet50" }
local FIELDS = {
   weight = "weight",
   scale = "weight",
   shift = "bias",
   moving_mean = "running_mean",
   moving_variance = "running_var",
}

---@param arrays dpt.PublishedArrays
---@return boolean
function resnet.recognises(arrays)
   return arrays:has "conv1.weight" or arrays:has "layer1.0.conv1.weight"
end

---@param arrays dpt.PublishedArrays
---@return dpt.PublishedDesign
function resnet.design(arrays)
   local depths = {}
   for stage = 1, 4 do
      depths[stage] = arrays:count("^layer" .. stage .. "%.(%d+)%.")
   end
   local key = table.concat(depths, " ") .. (arrays:has "layer1.0.conv3.weight" and "+" or "")
   if not BY_DEPTHS[key] then
      local text = "%s has a ResNet with stages of %s blocks; dptlua reads ResNet-18, 34 and 50"
      errors.raise(text, arrays.path, table.concat(depths, ", "))
   end
   return {
      model = BY_DEPTHS[key],
      options = { style = "torchvision" },
      channels = arrays:shape("conv1.weight", 4)[2],
      classes = arrays:has "fc.weight" and arrays:shape("fc.weight", 2)[1] or nil,
   }
end

--- In a block, each convolution is followed by its norm and a ReLU; in a stage, each block by one.
---@param name string of ours
---@return string?
local function published_name(name)
   local place, field = name:match "^(.*)%.([%w_]+)$"
   local stage, position, inner = (place or ""):match "^stage(%d)%.(%d+)%.(.+)$"
   if place == "head" then
      return "fc." .. field
   elseif not FIELDS[field] then
      return nil
   elseif not stage then
      local layer = ({ ["stem.1"] = "conv1.", ["stem.2"] = "bn1." })[place]
      return layer and layer .. FIELDS[field]
   end
   local in_shortcut = inner:match "^shortcut%.(%d)$"
   local layer = in_shortcut and "downsample." .. in_shortcut - 1
      or inner:find "^%d$" and (field == "weight" and "conv" or "bn") .. inner // 3 + 1
   return layer and ("layer%d.%d.%s.%s"):format(stage, position // 2, layer, FIELDS[field])
end

---@param task dpt.Filling
---@param name string of one of the model's arrays
---@param shape integer[]
---@return dpt.Tensor?
function resnet.read(task, name, shape)
   local arrays, theirs = task.arrays, published_name(name)
   if not theirs then
      return nil
   elseif #shape < 4 then
      return arrays:take(theirs, shape)
   end
   local kernel <close> = arrays:take(theirs, { shape[1], shape[4], shape[2], shape[3] })
   return kernel:permute { 1, 3, 4, 2 }
end

---@param design dpt.PublishedDesign
---@return dpt.Module
function resnet.make(design)
   return models[design.model](design.options)
end

return resnet
