--- The figures that sum a run up.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local format = require "dptlua.format"
local options = require "dptlua.options"

local figures = {}

local MEGABYTE = 1 << 20

--- A summary's fields for the most bytes that any rank has used.
---@param host number
---@param card number 0 without one
---@return table<string, number?>
function figures.of_memory(host, card)
   return {
      peak_memory_mb = host // MEGABYTE,
      peak_device_memory_mb = card > 0 and card // MEGABYTE or nil,
   }
end

--- Collective.
---@param run dpt.Run
---@return table<string, number>
function figures.summarize(run)
   local summary = options.merge({}, run.results)
   summary.steps, summary.epochs = run:step(), #run.history
   summary.skipped_steps = run.health.skipped > 0 and run.health.skipped or nil
   summary.ranks, summary.threads = run.ranks, core.threads()
   local last = run.history[#run.history]
   local rate = run.throughput.steps == 0 and last and last.images_per_second
   summary.images_per_second = dist.broadcast(rate or run.throughput:overall())
   local host = dist.allreduce(core.memory().peak, "max")
   local card = dist.allreduce(core.card_memory() or 0, "max")
   return options.merge(summary, figures.of_memory(host, card), run.role.summary or {})
end

---@param run dpt.Run
---@param summary table<string, number>
---@return string
function figures.describe_speed(run, summary)
   local mean, deviation = run.throughput:spread()
   local spread = (" (a step: %s ± %s)"):format(format.rate(mean), format.rate(deviation))
   return ("%s at %s img/s%s, with %d MB a rank at most"):format(
      format.plural(summary.steps, "step"),
      format.rate(summary.images_per_second),
      -- The time between a master's updates says nothing of how long one takes.
      run.role.ranks and "" or spread,
      summary.peak_memory_mb
   )
end

return figures
