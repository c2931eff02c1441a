--- The optimizers' constructors.
local create = require "dptlua.optim.optimizer"
local errors = require "dptlua.errors"
local groups = require "dptlua.optim.groups"
local options = require "dptlua.options"

local optim = {} -- nothing else belongs here, since configs look names up in it

---@class dpt.OptimizerOptions
---@field lr? number|dpt.Schedule 1e-3 by default
---@field weight_decay? number 0 by default
---@field clipvalue? number
---@field clipnorm? number
---@field global_clipnorm? number
---@field groups? dpt.ParameterGroup[]

---@class dpt.SGDOptions: dpt.OptimizerOptions
---@field momentum? number 0 by default
---@field nesterov? boolean
---@field momentum_correction? boolean true by default

---@class dpt.RMSpropOptions: dpt.OptimizerOptions
---@field rho? number 0.9 by default
---@field momentum? number 0 by default
---@field epsilon? number 1e-7 by default
---@field centered? boolean
---@field epsilon_outside_root? boolean

---@class dpt.AdagradOptions: dpt.OptimizerOptions
---@field initial_accumulator_value? number 0.1 by default
---@field epsilon? number 1e-7 by default

---@class dpt.AdadeltaOptions: dpt.OptimizerOptions
---@field rho? number 0.95 by default
---@field epsilon? number 1e-7 by default

---@class dpt.MomentOptions: dpt.OptimizerOptions
---@field beta1? number 0.9 by default
---@field beta2? number 0.999 by default
---@field epsilon? number 1e-7 by default

---@class dpt.AdamOptions: dpt.MomentOptions
---@field amsgrad? boolean

local OFF, EPSILON = { "boolean", false }, { "positive", 1e-7 }
local CLIPPINGS = { "clipvalue", "clipnorm", "global_clipnorm" }

---@param name string
---@param rules table<string, dpt.OptionRule> the rule's own, and the shared ones that it changes
---@return fun(given: table?): dpt.Optimizer
local function define(name, rules)
   rules.lr = rules.lr or { "rate", 1e-3 }
   rules.weight_decay = rules.weight_decay or { "nonnegative", 0 }
   rules.groups = { "list", {} }
   for _, clipping in ipairs(CLIPPINGS) do
      rules[clipping] = { "positive" }
   end
   local what = "optim." .. name
   return function(given)
      local settings, clippings = options.read(what, given, rules), 0
      for _, clipping in ipairs(CLIPPINGS) do
         clippings = clippings + (settings[clipping] and 1 or 0)
      end
      if clippings > 1 then
         errors.raise("%s: give only one of %s", what, table.concat(CLIPPINGS, ", "))
      end
      settings.groups = groups.read(what, settings.groups)
      return create(name:lower(), settings)
   end
end

---@param rules table<string, dpt.OptionRule>
---@return table<string, dpt.OptionRule>
local function with_moments(rules)
   rules.beta1, rules.beta2, rules.epsilon = { "fraction", 0.9 }, { "fraction", 0.999 }, EPSILON
   return rules
end

--- Stochastic gradient descent, with momentum if that is given. Its `lr` is 0.01 by default.
---@type fun(given: dpt.SGDOptions?): dpt.Optimizer
optim.SGD = define("SGD", {
   lr = { "rate", 0.01 },
   momentum = { "fraction", 0 },
   nesterov = OFF,
   momentum_correction = { "boolean", true },
})

--- Divides each gradient by the root of a moving mean of its square.
---@type fun(given: dpt.RMSpropOptions?): dpt.Optimizer
optim.RMSprop = define("RMSprop", {
   rho = { "fraction", 0.9 },
   momentum = { "fraction", 0 },
   epsilon = EPSILON,
   centered = OFF,
   epsilon_outside_root = OFF,
})

--- Divides each gradient by the root of the sum of its squares so far.
---@type fun(given: dpt.AdagradOptions?): dpt.Optimizer
optim.Adagrad =
   define("Adagrad", { initial_accumulator_value = { "nonnegative", 0.1 }, epsilon = EPSILON })

--- Scales each gradient by moving means of the squares of updates and of gradients.
---@type fun(given: dpt.AdadeltaOptions?): dpt.Optimizer
optim.Adadelta = define("Adadelta", { rho = { "fraction", 0.95 }, epsilon = EPSILON })

--- Steps by a gradient's moving mean, over the root of that of its square.
---@type fun(given: dpt.AdamOptions?): dpt.Optimizer
optim.Adam = define("Adam", with_moments { amsgrad = OFF })

--- Adam with a `weight_decay` of 0.004 by default.
---@type fun(given: dpt.AdamOptions?): dpt.Optimizer
optim.AdamW =
   define("AdamW", with_moments { amsgrad = OFF, weight_decay = { "nonnegative", 0.004 } })

--- Adam with a decaying maximum of a gradient's size in place of its root mean square.
---@type fun(given: dpt.MomentOptions?): dpt.Optimizer
optim.Adamax = define("Adamax", with_moments {})

--- Adam with Nesterov momentum.
---@type fun(given: dpt.MomentOptions?): dpt.Optimizer
optim.Nadam = define("Nadam", with_moments {})

return optim
