--- Residual networks.
local classifier = require "dptlua.models.classifier"
local nn = require "dptlua.nn"
local options = require "dptlua.options"

local models = {}

--- With 0.99, the statistics would not settle in a few hundred steps.
---@type dpt.OptionRule
local BN_MOMENTUM = { "fraction", 0.9 }

local TORCHVISION_EPSILON = 1e-5

---@class dpt.ResNetOptions
---@field [1]? integer the number of classes
---@field num_classes? integer
---@field l2? number
---@field bn_momentum? number
---@field style? "keras"|"torchvision"
---@field recompute? boolean

--- The parts of one network.
---@class dpt.ResNetKit
---@field conv fun(filters: integer, kernel: integer, stride: integer, changes: table?): dpt.Module
---@field norm fun(): dpt.Module
---@field classes integer
---@field l2 number?
---@field is_torchvision boolean
---@field recompute boolean?

---@param what string
---@param given dpt.ResNetOptions
---@param l2 number
---@param init string?
---@return dpt.ResNetKit
local function resnet_kit(what, given, l2, init)
   local settings = options.read(what, given, {
      num_classes = classifier.CLASSES,
      l2 = { "nonnegative" },
      bn_momentum = BN_MOMENTUM,
      style = { options.one_of { "keras", "torchvision" }, "keras" },
      recompute = { "boolean" },
   })
   local is_torchvision = settings.style == "torchvision"
   l2 = settings.l2 or is_torchvision and 0 or l2
   local kit = {
      classes = settings.num_classes,
      l2 = l2 > 0 and l2 or nil,
      is_torchvision = is_torchvision,
      recompute = settings.recompute,
   }
   function kit.conv(filters, kernel, stride, changes)
      changes = is_torchvision and { padding = kernel // 2, bias = false } or changes or {}
      return nn.Conv2d {
         filters,
         kernel = kernel,
         stride = stride,
         padding = changes.padding or "same",
         bias = changes.bias,
         init = is_torchvision and "he_normal" or init,
         l2 = kit.l2,
      }
   end
   function kit.norm()
      local epsilon = is_torchvision and TORCHVISION_EPSILON or nil
      return nn.BatchNorm { momentum = settings.bn_momentum, epsilon = epsilon }
   end
   return kit
end

---@param kit dpt.ResNetKit
---@param stem dpt.Module[]
---@param depths integer[] blocks in each stage
---@param make_block fun(width: integer, stage: integer, is_first: boolean): any
---@return dpt.Module
local function resnet(kit, stem, depths, make_block)
   local layers = { nn.Sequential { name = "stem", recompute = kit.recompute, table.unpack(stem) } }
   for stage, depth in ipairs(depths) do
      local blocks = { name = "stage" .. stage }
      for index = 1, depth do
         local block = make_block(32 << stage, stage, index == 1)
         block.recompute = kit.recompute
         table.insert(blocks, block)
         table.insert(blocks, nn.ReLU())
      end
      table.insert(layers, nn.Sequential(blocks))
   end
   table.insert(layers, nn.GlobalAvgPool())
   return classifier.finish(layers, kit.classes, kit.l2)
end

---@param kit dpt.ResNetKit
---@param depths integer[]
---@return dpt.Module
local function basic_resnet(kit, depths)
   local conv, norm = kit.conv, kit.norm
   local stem = {
      conv(64, 7, 2, { bias = false }),
      norm(),
      nn.ReLU(),
      nn.MaxPool { 3, stride = 2, padding = kit.is_torchvision and 1 or "same" },
   }
   return resnet(kit, stem, depths, function(width, stage, is_first)
      local stride = is_first and stage > 1 and 2 or 1
      local shortcut = stride > 1 and conv(width, 1, stride) or nil
      return nn.Residual {
         conv(width, 3, stride),
         norm(),
         nn.ReLU(),
         conv(width, 3, 1),
         norm(),
         shortcut = shortcut and kit.is_torchvision and nn.Sequential { shortcut, norm() }
            or shortcut,
      }
   end)
end

---@param kit dpt.ResNetKit
---@param width integer
---@param outputs integer
---@param stride integer? only a stage's first block has one, and projects its shortcut
---@return any
local function bottleneck(kit, width, outputs, stride)
   local conv, norm = kit.conv, kit.norm
   return nn.Residual {
      conv(width, 1, not kit.is_torchvision and stride or 1),
      norm(),
      nn.ReLU(),
      conv(width, 3, kit.is_torchvision and stride or 1),
      norm(),
      nn.ReLU(),
      conv(outputs, 1, 1),
      norm(),
      shortcut = stride and nn.Sequential { conv(outputs, 1, stride), norm() },
   }
end

local BOTTLENECK_L2 = 5e-5

--- Four stages of two bottleneck blocks, for images of about 32 pixels.
---@param given dpt.ResNetOptions
---@return dpt.Module
function models.resnet_small(given)
   local kit = resnet_kit("models.resnet_small", given, BOTTLENECK_L2, "he_normal")
   local stem = { kit.conv(64, 3, 1), kit.norm(), nn.ReLU() }
   return resnet(kit, stem, { 2, 2, 2, 2 }, function(width, _, is_first)
      return bottleneck(kit, width, width, is_first and 2 or nil)
   end)
end

--- ResNet-18, of basic blocks. By default `l2` is 0 and `bn_momentum` 0.9.
---@param given dpt.ResNetOptions
---@return dpt.Module
function models.resnet18(given)
   return basic_resnet(resnet_kit("models.resnet18", given, 0), { 2, 2, 2, 2 })
end

--- ResNet-34, of basic blocks. By default `l2` is 0 and `bn_momentum` 0.9.
---@param given dpt.ResNetOptions
---@return dpt.Module
function models.resnet34(given)
   return basic_resnet(resnet_kit("models.resnet34", given, 0), { 3, 4, 6, 3 })
end

--- ResNet-50, of bottleneck blocks. By default `l2` is 5e-5 and `bn_momentum` 0.9.
---@param given dpt.ResNetOptions
---@return dpt.Module
function models.resnet50(given)
   local kit = resnet_kit("models.resnet50", given, BOTTLENECK_L2, "he_normal")
   local stem = {
      kit.conv(64, 7, 2, { padding = 3 }),
      kit.norm(),
      nn.ReLU(),
      nn.MaxPool { 3, stride = 2, padding = 1 },
   }
   return resnet(kit, stem, { 3, 4, 6, 3 }, function(width, stage, is_first)
      return bottleneck(kit, width, 4 * width, is_first and math.min(stage, 2) or nil)
   end)
end

return models
