--- The built-in callbacks. They decide from metrics that all ranks share, and so act together.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local module = require "dptlua.nn.module"
local monitor = require "dptlua.callbacks.monitor"
local options = require "dptlua.options"
local stop_rules = require "dptlua.callbacks.stop_rules"

local callbacks = {}

--- A callback whose state starts empty in each new run, so that it can be used again.
---@param name string
---@return dpt.Callback
---@return table state
local function new_callback(name)
   local state = {}
   local function on_train_begin(run)
      for key in pairs(run.resumed_from and {} or state) do
         state[key] = nil
      end
   end
   return { name = name, state = state, on_train_begin = on_train_begin }, state
end

---@class dpt.CheckpointOptions: dpt.MonitorOptions
---@field epochs? integer 1 by default
---@field steps? integer
---@field minutes? number
---@field keep? integer 2 by default

--- Saves every so many epochs, steps or minutes, and keeps the last few and the best.
---@param given dpt.CheckpointOptions?
---@return dpt.Callback
function callbacks.Checkpoint(given)
   local what = "callbacks.Checkpoint"
   local rules = {
      epochs = { "count", 1 },
      steps = { "count" },
      minutes = { "positive" },
      keep = { "count", 2 },
      monitor = { "string", positional = true },
   }
   local settings = options.read(what, given, monitor.rules(rules, 0))
   local needs_metric = settings.monitor ~= nil
   settings.monitor = settings.monitor or "val_loss"
   local improves, callback, state = monitor.judge(what, settings), new_callback "Checkpoint"
   local saved_at

   local function save(run, is_best)
      saved_at = core.clock()
      run:checkpoint { keep = settings.keep, best = is_best }
   end

   function callback.on_step_end(run, step)
      local steps = run.settings.checkpoint_steps or settings.steps
      local minutes = run.settings.checkpoint_minutes or settings.minutes
      saved_at = saved_at or core.clock()
      local is_time = minutes and dist.broadcast(core.clock() - saved_at) >= minutes * 60
      if is_time or steps and step % steps == 0 or step >= (run.settings.steps or math.huge) then
         save(run, false)
      end
   end

   function callback.on_epoch_end(run, metrics)
      local is_best = (needs_metric or metrics.val_loss ~= nil) and improves(state, metrics)
      local is_last = run.stop_reason or metrics.epoch == run.settings.epochs
      if is_best or is_last or metrics.epoch % settings.epochs == 0 then
         save(run, is_best)
      end
   end

   return monitor.register(callback, what, needs_metric and settings.monitor or nil)
end

---@class dpt.EarlyStoppingOptions: dpt.MonitorOptions
---@field patience? integer 0 by default
---@field restore_best? boolean
---@field averaged? boolean

--- Whether the mean of the last `patience` epochs is no better than that of as many before them.
---@param what string
---@param settings dpt.EarlyStoppingOptions
---@param history table<string, number>[]
---@return boolean
local function has_levelled(what, settings, history)
   local name = settings.monitor --[[@as string]]
   local window, gain = settings.patience, 0
   -- The epochs before initial_epoch have records, but no metrics.
   local oldest = history[#history - 2 * window + 1]
   if not (oldest and monitor.find(oldest, name)) then
      return false
   end
   for epoch = #history - window + 1, #history do
      gain = gain
         + monitor.value(what, history[epoch], name)
         - monitor.value(what, history[epoch - window], name)
   end
   local has_improved = monitor.sign(what, settings) * gain / window > settings.min_delta
   return not has_improved
end

--- Stops once `patience` epochs have not improved: each on the best, or on average.
---@param given dpt.EarlyStoppingOptions|string|nil
---@return dpt.Callback
function callbacks.EarlyStopping(given)
   local what = "callbacks.EarlyStopping"
   local rules = {
      patience = { "whole", 0 },
      restore_best = { "boolean", false },
      averaged = { "boolean", false },
   }
   given = type(given) == "string" and stop_rules.patience(what, given) or given --[[@as table?]]
   local settings = options.read(what, given, monitor.rules(rules, 0))
   if settings.averaged and settings.patience == 0 then
      errors.raise("%s: a mean needs a patience of at least 1", what)
   end
   local improves, callback, state = monitor.judge(what, settings), new_callback "EarlyStopping"

   function callback.on_epoch_end(run, metrics)
      if settings.averaged and has_levelled(what, settings, run.history) then
         local text = "the mean of %s over %s has not improved"
         run:stop(text:format(settings.monitor, format.plural(settings.patience, "epoch")))
      end
      if not improves(state, metrics) then
         state.waited = (state.waited or 0) + 1
         if state.waited >= settings.patience and not settings.averaged then
            local waited = format.plural(state.waited, "epoch")
            run:stop(("%s has not improved in %s"):format(settings.monitor, waited))
         end
         return
      end
      state.waited = 0
      if settings.restore_best then
         state.weights, state.confusion = {}, run.confusion
         for _, entry in ipairs(module.base.state(run.model)) do
            state.weights[entry.name] = core.copy(entry.tensor:detach():to "cpu", what, false)
         end
      end
   end

   function callback.on_train_end(run, summary)
      if not (settings.restore_best and state.weights) then
         return
      end
      for _, entry in ipairs(module.base.state(run.model)) do
         entry.tensor:assign(state.weights[entry.name])
      end
      for name, value in pairs(run.history[state.best_epoch]) do
         summary[name] = name:find "^val_" and value or summary[name]
      end
      summary.restored_epoch, run.confusion = state.best_epoch, state.confusion
      run:print(("Restored the weights of epoch %d"):format(state.best_epoch))
   end

   return monitor.register(callback, what, settings.monitor)
end

--- Stops once a metric is above or below a target.
---@param given { [1]: string?, monitor: string?, above: number?, below: number? }|string
---@return dpt.Callback
function callbacks.TargetMetric(given)
   local what = "callbacks.TargetMetric"
   given = type(given) == "string" and stop_rules.target(what, given) or given --[[@as table]]
   local settings = options.read(what, given, {
      monitor = { "string", required = true, positional = true },
      above = { "number" },
      below = { "number" },
   })
   if (settings.above == nil) == (settings.below == nil) then
      errors.raise("%s: give either above or below", what)
   end
   local function on_epoch_end(run, metrics)
      local value = monitor.value(what, metrics, settings.monitor)
      if value > (settings.above or math.huge) or value < (settings.below or -math.huge) then
         run:stop(("%s has reached %.4g"):format(settings.monitor, value))
      end
   end
   return monitor.register(
      { name = "TargetMetric", on_epoch_end = on_epoch_end },
      what,
      settings.monitor
   )
end

---@class dpt.PlateauOptions: dpt.MonitorOptions
---@field factor? number 0.1 by default
---@field patience? integer 10 by default
---@field cooldown? integer 0 by default
---@field min_lr? number 0 by default

--- Lowers the rate, on top of any schedule, once `patience` epochs in a row have not improved.
---@param given dpt.PlateauOptions?
---@return dpt.Callback
function callbacks.ReduceOnPlateau(given)
   local what = "callbacks.ReduceOnPlateau"
   local rules = {
      factor = { "fraction", 0.1 },
      patience = { "whole", 10 },
      cooldown = { "whole", 0 },
      min_lr = { "nonnegative", 0 },
   }
   local settings = options.read(what, given, monitor.rules(rules, 1e-4))
   local improves, callback, state = monitor.judge(what, settings), new_callback "ReduceOnPlateau"

   function callback.on_epoch_end(run, metrics)
      state.cooling = math.max((state.cooling or 0) - 1, 0)
      if improves(state, metrics) or state.cooling > 0 then
         state.waited = 0
         return
      end
      state.waited = (state.waited or 0) + 1
      local rate = run.optimizer:rate()
      if state.waited >= settings.patience and rate > settings.min_lr * (1 + 1e-9) then
         local factor = math.max(settings.factor, settings.min_lr / rate)
         run.optimizer.rate_factor = run.optimizer.rate_factor * factor
         state.waited, state.cooling = 0, settings.cooldown
         run:print(("%s has stalled; the rate is now %.3g"):format(settings.monitor, rate * factor))
      end
   end

   return monitor.register(callback, what, settings.monitor)
end

--- Sends the trackers the times at which training and epochs begin and end, and reports the mean
--- time and throughput of an epoch.
---@param given nil
---@return dpt.Callback
function callbacks.Timing(given)
   options.read("callbacks.Timing", given, {})
   local began
   local function marker(tag)
      return function(run)
         began = tag == "ttt/train/begin" and core.clock() or began
         run:track { [tag] = core.clock() - began }
      end
   end
   local function on_train_end(run, summary)
      marker "ttt/train/end"(run)
      local seconds, rates = 0, 0
      local timed = {}
      for _, record in ipairs(run.history) do
         timed[#timed + 1] = record.epoch_seconds and record -- not those before initial_epoch
      end
      for _, record in ipairs(timed) do
         seconds, rates = seconds + record.epoch_seconds, rates + record.images_per_second
      end
      if #timed > 0 then
         summary.train_seconds, summary.mean_epoch_seconds = seconds, seconds / #timed
         local text = "Mean epoch time: %.1f s, at %s img/s; %s in all"
         local mean_rate = format.rate(rates / #timed)
         run:print(text:format(summary.mean_epoch_seconds, mean_rate, format.duration(seconds)))
      end
   end
   local callback = {
      name = "Timing",
      on_train_begin = marker "ttt/train/begin",
      on_epoch_begin = marker "ttt/train/epoch/begin",
      on_validation_begin = marker "ttt/eval/begin",
      on_validation_end = marker "ttt/eval/end",
      on_epoch_end = marker "ttt/train/epoch/end",
      on_train_end = on_train_end,
   }
   return monitor.register(callback, "callbacks.Timing")
end

return callbacks
