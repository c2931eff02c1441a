--- The methods that act on a layer and all that it holds.
local core = require "dptlua.core"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"
local penalty_of = require "dptlua.nn.penalty"
local scope = require "dptlua.scope"

---@class dpt.Module
local Module = module.base

--- The tensors that are being trained, in the order of `state()`.
---@return dpt.Tensor[]
function Module:parameters()
   local parameters = {}
   for _, entry in ipairs(Module.state(self)) do
      parameters[#parameters + 1] = entry.trainable and entry.tensor or nil
   end
   return parameters
end

--- The number of elements in all parameters and buffers, and in those that are being trained.
---@return integer total
---@return integer trainable
function Module:count_parameters()
   local total, trained = 0, 0
   for _, entry in ipairs(Module.state(self)) do
      total = total + entry.tensor:numel()
      trained = trained + (entry.trainable and entry.tensor:numel() or 0)
   end
   return total, trained
end

--- Moves the arrays in place. An optimizer must then be bound again.
---@param device string
---@return dpt.Module self
function Module:to(device)
   options.check("to: the device", device, "string")
   for _, entry in ipairs(Module.state(self)) do
      core.move(entry.tensor, device)
   end
   return self
end

---@param root dpt.Module
---@param training boolean
---@return dpt.Module
local function set_training(root, training)
   module.walk(root, function(_, value)
      if module.is_layer(value) then
         value.training = training
      end
   end)
   return root
end

--- Puts every layer in training mode, in which it starts.
---@return dpt.Module self
function Module:train()
   return set_training(self, true)
end

--- Puts every layer in evaluation mode: no dropout, and moving statistics in batch norm.
---@return dpt.Module self
function Module:eval()
   return set_training(self, false)
end

--- Keeps the parameters as they are, and makes batch norm use its moving statistics.
---@return dpt.Module self
function Module:freeze()
   return module.set_frozen(self, true)
end

--- Lets the parameters be trained again.
---@return dpt.Module self
function Module:unfreeze()
   return module.set_frozen(self, false)
end

--- The forward pass, and with it what the layers inside gave, by their names.
---@param x any
---@param pattern string? a Lua pattern that the names must match
---@return any output
---@return table<string, dpt.Tensor> activations cut off from gradients
function Module:activations(x, pattern)
   options.check("activations: the pattern", pattern or "", "string")
   local names, found = {}, {}
   module.walk(self, function(path, value)
      names[value] = path ~= "" and path:find(pattern or "") and path or nil
   end)
   local _ <close> = scope.switch(module.set_observer, function(layer, output)
      if names[layer] and core.is_tensor(output) then
         found[names[layer]] = output:detach()
      end
   end)
   return self(x), found
end

--- The sum of the layers' L1 and L2 penalties, or nil if none has one.
---@return dpt.Tensor?
function Module:penalty()
   return penalty_of(self)()
end
