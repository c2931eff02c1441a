--- `dpt.strategy`: ways to train with masters and workers. Each is what a worker does when it
--- contacts its master, and what the master makes of that.
local core = require "dptlua.core"
local optim = require "dptlua.optim"
local options = require "dptlua.options"
local spec = require "dptlua.strategy.spec"

local add_scaled = core.add_scaled
local strategy = { add_scaled = add_scaled }

---@class dpt.CustomStrategyOptions: dpt.StrategyOptions, dpt.Algorithm

--- A strategy from your own functions for a worker's contact and the master's update.
---@param given dpt.CustomStrategyOptions
---@return dpt.Strategy
function strategy.Custom(given)
   local settings = spec.read("strategy.Custom", given, spec.ALGORITHM_RULES)
   return spec.new(settings, settings)
end

---@class dpt.DownpourOptions: dpt.StrategyOptions
---@field worker_optimizer? dpt.Optimizer

--- A worker's change is the gradient of the master's optimizer.
---@param given dpt.DownpourOptions?
---@return dpt.Strategy
function strategy.Downpour(given)
   local rules = { worker_optimizer = spec.ALGORITHM_RULES.worker_optimizer }
   local settings = spec.read("strategy.Downpour", given, rules)
   return spec.new(settings, {
      name = "Downpour",
      worker_optimizer = settings.worker_optimizer or optim.SGD { lr = 1 },
      contact = function(worker)
         worker.weights:assign(worker:exchange(worker:change()))
      end,
   })
end

---@class dpt.EASGDOptions: dpt.StrategyOptions
---@field force? number 0.9 by default

--- Elastic averaging: each worker keeps its own weights, and it and the master pull at each other.
---@param given dpt.EASGDOptions?
---@return dpt.Strategy
function strategy.EASGD(given)
   local settings = spec.read("strategy.EASGD", given, { force = { "positive", 0.9 } })
   return spec.new(settings, {
      name = "EASGD",
      answers_first = true,
      contact = function(worker)
         local center = worker:exchange(worker.weights)
         add_scaled(worker.weights, settings.force / worker.workers, center, worker.weights)
      end,
      update = function(center, mean, count, workers)
         add_scaled(center, count * settings.force / workers, mean, center)
      end,
   })
end

---@class dpt.GEMOptions: dpt.StrategyOptions
---@field lr? number 1 by default
---@field momentum? number 0.9 by default
---@field kappa? number 2 by default

--- Gradient energy matching: a worker scales its step, element by element, so that all of them
--- together move the master as far as one with momentum would.
---@param given dpt.GEMOptions?
---@return dpt.Strategy
function strategy.GEM(given)
   local settings = spec.read("strategy.GEM", given, {
      lr = { "nonnegative", 1 },
      momentum = { "fraction", 0.9 },
      kappa = { "positive", 2 },
   })
   return spec.new(settings, {
      name = "GEM",
      contact = function(worker)
         local state, change = worker.state, worker:change()
         state.velocity = state.velocity or core.zeros(change:shape(), { device = "cpu" })
         state.seen = state.seen or worker.previous * 1
         core.gem {
            rate = settings.lr,
            momentum = settings.momentum,
            kappa = settings.kappa,
            center = worker:fetch(),
            change = change,
            velocity = state.velocity,
            seen = state.seen,
            weights = worker.weights,
         }
         worker:send(change)
      end,
      update = function(center, mean)
         add_scaled(center, 1, mean)
      end,
   })
end

---@type table<string, dpt.OptionRule>
local DEVICE_FLAGS = {
   device = { "string", "auto" },
   masters = { "count", 1 },
   master_gpu = { "boolean", false },
   max_gpus = { "integer", -1 },
}

--- The name of the device for this rank, under a script's flags.
---@param args { device: string?, masters: integer?, master_gpu: boolean?, max_gpus: integer? }
---@return string
function strategy.device(args)
   local flags = options.read_with_flags("strategy.device", { args = args }, {}, DEVICE_FLAGS)
   local is_master = core.size() > 1 and core.rank() < flags.masters
   if is_master and not flags.master_gpu or flags.max_gpus == 0 then
      return "cpu"
   end
   local is_limited = flags.max_gpus > 0 and (flags.device == "auto" or flags.device == "cuda")
   local cards = is_limited and math.min(#core.cards(), flags.max_gpus) or 0
   return cards > 0 and "cuda:" .. core.local_rank() % cards or flags.device
end

return strategy
