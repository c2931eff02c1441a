--- Which rank does what, and which samples each worker has. Workers count from 1.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"

---@class dpt.Layout
---@field rank integer
---@field size integer
---@field masters integer
---@field processes integer
---@field workers integer
---@field worker integer? the one that this rank belongs to
local Layout = {}
Layout.__index = Layout

---@param size integer
---@param masters integer
---@param processes integer
local function check_ranks(size, masters, processes)
   local fewest = masters + math.max(masters - 1, 1) * processes
   if size < fewest or (size - masters) % processes ~= 0 then
      errors.raise(
         "%d ranks do not fit %s and workers of %d process%s%s; start %d, %d, %d, ... ranks",
         size,
         format.plural(masters, "master"),
         processes,
         processes == 1 and "" or "es",
         masters > 2 and ", at least one for each master but the first" or "",
         fewest,
         fewest + processes,
         fewest + 2 * processes
      )
   end
end

--- One rank alone is its own worker, whatever the settings.
---@param settings dpt.StrategyOptions
---@return dpt.Layout
function Layout.new(settings)
   local rank, size, masters, processes = core.rank(), core.size(), 0, 1
   if size > 1 then
      masters, processes = settings.masters or 1, settings.processes or 1
      check_ranks(size, masters, processes)
   end
   local layout = setmetatable({
      rank = rank,
      size = size,
      masters = masters,
      processes = processes,
      workers = (size - masters) // processes,
   }, Layout)
   layout.worker = layout:worker_of(rank)
   return layout
end

---@param rank integer
---@return integer?
function Layout:worker_of(rank)
   return rank >= self.masters and (rank - self.masters) // self.processes + 1 or nil
end

--- The first of a worker's ranks, which speaks for it.
---@param worker integer
---@return integer
function Layout:first_rank(worker)
   return self.masters + (worker - 1) * self.processes
end

---@param worker integer
---@return integer rank
function Layout:master_of(worker)
   return self.masters > 1 and (worker - 1) % (self.masters - 1) + 1 or 0
end

--- How many workers or masters send their updates to this rank.
---@return integer
function Layout:children()
   if self.rank == 0 and self.masters > 1 then
      return self.masters - 1
   end
   local count = 0
   for worker = 1, self.workers do
      count = count + (self:master_of(worker) == self.rank and 1 or 0)
   end
   return count
end

--- A worker's part of so many samples. The first workers get one more if there are some over.
---@param worker integer
---@param samples integer
---@return integer count
---@return integer first if the parts lie one after another
function Layout:part(worker, samples)
   local least, over = samples // self.workers, samples % self.workers
   return least + (worker <= over and 1 or 0), (worker - 1) * least + math.min(worker - 1, over) + 1
end

--- Teams last as long as the process, and so may the GPUs' link within one.
---@type table<string, userdata>
local teams = {}

--- Collective. That of this rank's worker; a master is alone in its own.
---@return userdata
function Layout:team()
   local key = ("%d %d"):format(self.masters, self.processes)
   teams[key] = teams[key]
      or core.team_split(self.worker and self:first_rank(self.worker) or self.rank)
   return teams[key]
end

return Layout
