--- Every rank of a run must hold the same weights, to the bit. A script that treats ranks
--- differently, or faulty memory, would otherwise have them drift apart without a word.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local module = require "dptlua.nn.module"

local replicas = {}

--- Processors of different kinds may round an update differently. This is a part of the largest
--- weight of an array.
local ROUNDING = 1e-5

--- Collective. Gives every rank the array of rank 0.
---@param entry dpt.StateEntry
local function share(entry)
   local shared <close> = core.broadcast("the broadcast of " .. entry.name, entry.tensor, 0)
   entry.tensor:assign(shared)
end

--- Collective. Gives every rank all the arrays of rank 0.
---@param model dpt.Module
function replicas.share_model(model)
   for _, entry in ipairs(module.base.state(model)) do
      share(entry)
   end
end

--- Collective. The same for the buffers alone. Batch norm's drift apart unless it is synchronised.
---@param model dpt.Module
function replicas.share_buffers(model)
   for _, entry in ipairs(dist.size() > 1 and module.base.state(model) or {}) do
      if not (entry.trainable or entry.frozen) then
         share(entry)
      end
   end
end

--- Collective.
---@param tensor dpt.Tensor
---@return boolean
local function is_same_everywhere(tensor)
   local sums = core.gather_number("the comparison of replicas", core.checksum(tensor))
   return math.min(table.unpack(sums)) == math.max(table.unpack(sums))
end

--- Collective. Raises an error unless the array differs only by rounding, which it undoes.
---@param run dpt.Run
---@param entry dpt.StateEntry
local function reconcile(run, entry)
   local own <close> = entry.tensor:detach()
   local first <close> = dist.broadcast(own)
   local limit = ROUNDING * first:abs():max():item()
   for position, gap in ipairs(dist.allgather((own - first):abs():max():item())) do
      if gap > limit or gap ~= gap and position > 1 then
         local text = 'the replicas have drifted apart: at step %d, "%s" on rank %d differs from '
            .. "rank %d's by up to %.3g. Every rank must change weights and rates alike"
         local offset = run.role.first_rank or 0
         errors.raise(text, run:step(), entry.name, position - 1 + offset, offset, gap)
      end
   end
   entry.tensor:assign(first)
end

--- Collective. It reads the weights once, and sends a number.
---@param run dpt.Run
function replicas.check(run)
   if dist.size() == 1 or run.settings.check_replicas == 0 or run.checked_step == run:step() then
      return
   end
   run.checked_step = run:step()
   if is_same_everywhere((run.optimizer.handle:buffers())) then
      return
   end
   for _, entry in ipairs(module.base.state(run.model)) do
      if (entry.trainable or entry.frozen) and not is_same_everywhere(entry.tensor) then
         reconcile(run, entry)
      end
   end
   if not run.has_reconciled then
      run.has_reconciled = true
      run.console:warn "the ranks' weights differed by rounding, and all now have rank 0's"
   end
end

---@param run dpt.Run
function replicas.check_if_due(run)
   local period = run.settings.check_replicas
   if period > 0 and run:step() % period == 0 then
      replicas.check(run)
   end
end

return replicas
