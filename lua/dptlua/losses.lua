--- Losses: means over this rank's share of a batch.
local core = require "dptlua.core"
local folding = require "dptlua.nn.folding"
local options = require "dptlua.options"
local targets = require "dptlua.targets"

local ops = core.private_ops
local losses = {}

---@class dpt.EntropyOptions
---@field label_smoothing? number
---@field class_weights? number[] one for each class, in order
---@field probabilities? boolean the output holds those, and not logits

---@type table<string, dpt.OptionRule>
local ENTROPY_RULES = {
   label_smoothing = { "fraction" },
   class_weights = { "list" },
   probabilities = { "boolean" },
}

--- Making a tensor would wait for the device at every step.
---@type table<number[], { text: string, tensor: dpt.Tensor }>
local uploaded = setmetatable({}, { __mode = "k" })

---@param what string
---@param weights number[]
---@param device string
---@return dpt.Tensor
local function weights_on(what, weights, device)
   for _, weight in ipairs(weights) do
      options.check(what .. ": each of class_weights", weight, "nonnegative")
   end
   local text = device .. " " .. table.concat(weights, " ")
   if not uploaded[weights] or uploaded[weights].text ~= text then
      uploaded[weights] = { text = text, tensor = core.tensor(weights, { device = device }) }
   end
   return uploaded[weights].tensor
end

---@param name string
---@param squashing dpt.Squashing
---@param fit fun(what: string, output: dpt.Tensor, given: dpt.Tensor): dpt.Tensor?, dpt.Tensor?
---@return fun(output: dpt.Tensor, wanted: dpt.Tensor, given: dpt.EntropyOptions?): dpt.Tensor
local function entropy(name, squashing, fit)
   return function(output, wanted, given)
      local settings = given ~= nil and options.read(name, given, ENTROPY_RULES) or {}
      local labels, numbers = fit(name, output, wanted)
      local values, probabilities = folding.unfold(output, squashing, settings.probabilities)
      local weights = settings.class_weights
         and weights_on(name, settings.class_weights, output:device())
      local rule = { probabilities = probabilities, label_smoothing = settings.label_smoothing }
      return ops[name](values, labels, numbers, weights, rule)
   end
end

--- The cross-entropy of `{n, classes}` logits, against `{n}` labels or a row of targets for each.
---@type fun(output: dpt.Tensor, wanted: dpt.Tensor, given: dpt.EntropyOptions?): dpt.Tensor
losses.cross_entropy = entropy("cross_entropy", "softmax", targets.of_classes)

--- The cross-entropy of logits, against as many targets from 0 to 1.
---@type fun(output: dpt.Tensor, wanted: dpt.Tensor, given: dpt.EntropyOptions?): dpt.Tensor
losses.binary_cross_entropy = entropy("binary_cross_entropy", "sigmoid", targets.of_bits)

--- The mean of the squared differences.
---@param output dpt.Tensor
---@param wanted dpt.Tensor
---@param given nil
---@return dpt.Tensor
function losses.mse(output, wanted, given)
   options.read("mse", given, {})
   wanted = targets.of_elements("mse", output, wanted)
   local difference = output:to "f32" - wanted
   return (difference * difference):mean()
end

return losses
