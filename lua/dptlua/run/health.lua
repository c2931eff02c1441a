--- The guard against losses and gradients that are NaN or infinite. The optimizer leaves such a
--- step out by itself, on the device, so on a GPU the run can learn of it later and lose nothing.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local is_finite = require("dptlua.options").is_finite

--- Weights that have blown up never give a finite step again.
local MOST_SKIPS_IN_A_ROW = 100

local MOST_RANKS_NAMED = 8
local OF_SUMS, OF_OWN_LOSS, OF_OWN_GRADIENTS = 1, 2, 3

---@class dpt.Health
---@field skipped integer steps
---@field private run dpt.Run
---@field private waiting { step: integer, report: dpt.Tensor }[]
---@field private in_a_row integer
local Health = {}
Health.__index = Health

--- A master's updates come from workers that have guards of their own.
---@param run dpt.Run with its optimizer bound
---@return dpt.Health
function Health.new(run)
   run.optimizer.handle:guard(run.settings.on_nan ~= "ignore" and not run.role.ranks)
   return setmetatable({ run = run, waiting = {}, skipped = 0, in_a_row = 0 }, Health)
end

--- Keeps the report of a step that has ended, without waiting for the device.
---@param step integer
function Health:note(step)
   local report = self.run.optimizer.handle:take_health()
   table.insert(self.waiting, report and { step = step, report = report })
end

--- Collective.
---@param run dpt.Run
---@param report number[]
---@return string
local function blame(run, report)
   local code = not is_finite(report[OF_OWN_LOSS]) and 2
      or not is_finite(report[OF_OWN_GRADIENTS]) and 1
      or 0
   local codes, ranks = core.gather_number("the search for a NaN", code), {}
   -- Synchronised batch norm carries a bad gradient to the other ranks, but never a bad loss alone.
   local worst = math.max(table.unpack(codes))
   for position, found in ipairs(worst > 0 and codes or {}) do
      ranks[#ranks + 1] = found == worst and position - 1 + (run.role.first_rank or 0) or nil
   end
   local place, is_worker = "", run.role.first_rank ~= nil
   if #ranks > 1 and #ranks == #codes and not is_worker then
      place = " on every rank"
   elseif #ranks > 0 and (#codes > 1 or is_worker) then
      local named = table.concat(ranks, ", ", 1, math.min(#ranks, MOST_RANKS_NAMED))
      place = (" on rank%s %s"):format(#ranks > 1 and "s" or "", named)
   end
   return ("%s is NaN or infinite%s"):format(worst == 2 and "the loss" or "a gradient", place)
end

---@private
---@param step integer
---@param report number[]
function Health:judge(step, report)
   if is_finite(report[OF_SUMS]) then
      self.in_a_row = 0
      return
   end
   local run, cause = self.run, blame(self.run, report)
   self.skipped, self.in_a_row = self.skipped + 1, self.in_a_row + 1
   if run.settings.on_nan == "stop" then
      local text = "step %d: %s. No checkpoint has been touched. Lower the rate, look at that "
         .. "batch's data, or give --on-nan skip"
      errors.raise(text, step, cause)
   elseif self.in_a_row == MOST_SKIPS_IN_A_ROW then
      errors.raise("step %d: %s, as in each of the last %d steps", step, cause, self.in_a_row)
   elseif self.skipped & (self.skipped - 1) == 0 and core.rank() == 0 then
      local text = ("skipped step %d, since %s (%d so far)"):format(step, cause, self.skipped)
      if run.role.is_worker then
         errors.warn("%s", text)
      else
         run.console:warn(text)
      end
   end
end

--- Collective if a step was bad, which all ranks find alike from the summed gradients.
function Health:review()
   local waiting, reports = self.waiting, {}
   self.waiting = {}
   for index, entry in ipairs(waiting) do
      reports[index] = entry.report
   end
   local all <close> = reports[1] and core.ops.concat(reports) or nil
   for index, report in ipairs(all and all:reshape({ #waiting, -1 }):totable() or {}) do
      core.release(reports[index])
      self:judge(waiting[index].step, report)
   end
end

function Health:close()
   self.run.optimizer.handle:guard(false)
end

return Health
