--- Watching one of an epoch's metrics for improvement.
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local monitor = {}

---@class dpt.MonitorOptions
---@field monitor? string a metric's name; "val_loss" by default
---@field mode? "min"|"max" which way is better, where the name does not tell
---@field min_delta? number the least change that counts

--- Adds the options above to a callback's own rules.
---@param rules table<string, dpt.OptionRule>
---@param min_delta number
---@return table<string, dpt.OptionRule>
function monitor.rules(rules, min_delta)
   rules.monitor = rules.monitor or { "string", "val_loss", positional = true }
   rules.mode = { options.one_of { "min", "max" } }
   rules.min_delta = { "nonnegative", min_delta }
   return rules
end

--- `acc` is short for `accuracy`.
---@param metrics table<string, number>
---@param name string
---@return number?
function monitor.find(metrics, name)
   return metrics[name] or metrics[name:gsub("%f[%w]acc$", "accuracy")]
end

--- As `find`, for a metric that must be there.
---@param what string
---@param metrics table<string, number>
---@param name string
---@return number
function monitor.value(what, metrics, name)
   local value = monitor.find(metrics, name)
   if not value then
      local names = table.concat(options.sorted_keys(metrics), ", ")
      errors.raise('%s: there is no metric "%s" to monitor; the epoch has %s', what, name, names)
   end
   return value --[[@as number]]
end

--- What the built-in callbacks watch, if anything. They add nothing to an epoch's record.
---@type table<dpt.Callback, { what: string, name: string? }>
local watches = setmetatable({}, { __mode = "k" })

---@param callback dpt.Callback
---@param what string
---@param name string?
---@return dpt.Callback
function monitor.register(callback, what, name)
   watches[callback] = { what = what, name = name }
   return callback
end

--- Refuses before training a metric that no epoch will have, unless a script's own callback might
--- add it.
---@param callbacks dpt.Callback[]
---@param names table<string, any>
function monitor.check(callbacks, names)
   for _, callback in ipairs(callbacks) do
      if not watches[callback] and (type(callback) ~= "table" or callback.on_epoch_end) then
         return
      end
   end
   for _, callback in ipairs(callbacks) do
      local watch = watches[callback]
      if watch and watch.name then
         monitor.value(watch.what, names, watch.name)
      end
   end
end

---@param what string
---@param name string
---@return "min"|"max"
local function guess_mode(what, name)
   if name:find "loss" or name:find "error" or name:find "mse$" then
      return "min"
   elseif not (name:find "acc" or name:find "top_%d") then
      errors.raise(
         '%s: say whether "%s" should fall or rise, with mode = "min" or "max"',
         what,
         name
      )
   end
   return "max"
end

---@param what string
---@param settings dpt.MonitorOptions
---@return integer sign of an improvement
function monitor.sign(what, settings)
   return (settings.mode or guess_mode(what, settings.monitor)) == "max" and 1 or -1
end

--- The result keeps `state.best` up to date, and says whether an epoch improved on it. NaN never
--- does.
---@param what string
---@param settings dpt.MonitorOptions
---@return fun(state: table, metrics: table<string, number>): boolean
function monitor.judge(what, settings)
   local name = settings.monitor --[[@as string]]
   local sign = monitor.sign(what, settings)
   return function(state, metrics)
      local value = monitor.value(what, metrics, name)
      -- A resumed run may watch another metric than its checkpoint did.
      local best = state.monitor == name and state.best or -sign * math.huge
      local has_improved = sign * (value - best) > settings.min_delta
      if has_improved then
         state.monitor, state.best, state.best_epoch = name, value, metrics.epoch
      end
      return has_improved
   end
end

return monitor
