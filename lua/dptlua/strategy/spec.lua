--- A strategy as `dpt.fit` takes it: an algorithm, and the options that all of them have.
local Layout = require "dptlua.strategy.layout"
local errors = require "dptlua.errors"
local options = require "dptlua.options"
local setup = require "dptlua.run.setup"

local spec = {}

---@class dpt.StrategyOptions
---@field masters? integer
---@field processes? integer in each worker
---@field synchronous? boolean
---@field sync_every? integer a worker's steps between contacts
---@field background_validation? boolean rank 0 serves between the batches of its validation
---@field monitor? boolean
---@field history? string the name of a file in the run's folder

---@alias dpt.MasterUpdate fun(weights: dpt.Tensor, mean: dpt.Tensor, count: integer, of: integer)

--- It has either `update` or `worker_optimizer`.
---@class dpt.Algorithm
---@field name string
---@field contact fun(worker: dpt.Worker)
---@field update? dpt.MasterUpdate then the run's optimizer is the workers'
---@field worker_optimizer? dpt.Optimizer then the run's is the master's, with `mean` for a gradient
---@field answers_first? boolean workers get the weights from before their update

---@class dpt.Strategy
---@field settings dpt.StrategyOptions
---@field algorithm dpt.Algorithm
local Strategy = { __name = "strategy" }
Strategy.__index = Strategy

--- Which of so many samples this rank will read, if they lie in files.
---@param samples integer
---@param is_validation boolean
---@return integer count
---@return integer first
function Strategy:reads(samples, is_validation)
   local layout = Layout.new(self.settings)
   if is_validation then
      return layout.rank == 0 and samples or 0, 1
   elseif layout.worker then
      return layout:part(layout.worker, samples)
   end
   return 0, 1
end

local RUN_FILES = { ["config.json"] = true, ["summary.json"] = true, ["trace.json"] = true }

---@type dpt.OptionKind
local FILE_NAME = {
   'a file name that ends in ".json", has no "/", and is not that of a file of the run\'s own',
   function(value)
      return type(value) == "string" and value:find "^[^/%z]+%.json$" and not RUN_FILES[value]
   end,
}

---@type table<string, dpt.OptionRule>
local SHARED_RULES = {
   masters = { "count", 1 },
   processes = { "count", 1 },
   synchronous = { "boolean", false },
   sync_every = { "count", 1 },
   background_validation = { "boolean", false },
   monitor = { "boolean", false },
   history = { FILE_NAME, "history.json" },
}

---@type table<string, dpt.OptionRule>
spec.ALGORITHM_RULES = {
   name = { "string", required = true, positional = true },
   contact = { "function", required = true },
   update = { "function" },
   worker_optimizer = { setup.OPTIMIZER },
   answers_first = { "boolean" },
}

---@type dpt.OptionKind
spec.KIND = {
   "a strategy, such as dpt.strategy.Downpour()",
   function(value)
      return getmetatable(value) == Strategy
   end,
}

---@param what string
---@param given table?
---@param own table<string, dpt.OptionRule>
---@return table<string, any>
function spec.read(what, given, own)
   return options.read(what, given, options.merge({}, SHARED_RULES, own))
end

---@param settings dpt.StrategyOptions
---@param algorithm dpt.Algorithm
---@return dpt.Strategy
function spec.new(settings, algorithm)
   if (algorithm.update == nil) == (algorithm.worker_optimizer == nil) then
      errors.raise "strategy.Custom: give either update or worker_optimizer"
   end
   Layout.new(settings) -- so that ranks which do not fit are refused before any data is opened
   return setmetatable({ settings = settings, algorithm = algorithm }, Strategy)
end

return spec
