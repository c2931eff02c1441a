--- Where a run's time goes: the trace of all ranks, and the table by op.
local Totals = require "dptlua.timeline.totals"
local chrome = require "dptlua.timeline.chrome"
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local format = require "dptlua.format"
local scope = require "dptlua.scope"

--- A span takes about 90 bytes in memory and 100 in the file, which a viewer must still open.
local MAX_SPANS_A_RANK, MAX_SPANS_IN_ALL = 500000, 2000000

---@class dpt.Timeline
---@field package traces boolean? every step, and not only those that are profiled
---@field package profile integer[]? the first and last step in which ops wait for their device
---@field package capacity integer spans
---@field package totals dpt.Totals
---@field package started number? when recording began
---@field package number integer? of the latest step
---@field package step_began number? while a step is open
---@field package is_warm boolean? whether the first step has been taken out of the totals
local Timeline = {}
Timeline.__index = Timeline

--- A process has one record of spans, which belongs to the latest timeline that asked for it.
---@type dpt.Timeline?
local owner

---@param timeline dpt.Timeline
local function start(timeline)
   timeline.started = core.clock()
   core.trace_start(timeline.capacity)
end

---@param timeline dpt.Timeline
---@return boolean
local function is_profiled(timeline)
   local profile = timeline.profile
   return profile ~= nil and timeline.number >= profile[1] and timeline.number <= profile[2]
end

---@param timeline dpt.Timeline
local function begin_step(timeline)
   if is_profiled(timeline) then
      core.synchronize()
      core.profile_set_waiting(true)
      if not timeline.started then
         start(timeline)
      end
   elseif not timeline.traces then
      core.trace_stop()
      return
   end
   core.profile_take()
   timeline.step_began = core.clock()
end

--- A step that only found the end of an epoch is not one.
---@param timeline dpt.Timeline
local function end_step(timeline)
   local began, number = timeline.step_began, timeline.number --[[@as integer]]
   if not began then
      return
   end
   timeline.step_began = nil
   core.profile_set_waiting(false)
   local seconds, rows = core.clock() - began, core.profile_take()
   if not Totals.has_ops(rows) then
      return
   end
   core.trace_add("step", began, number)
   if timeline.profile and not is_profiled(timeline) then
      return
   end
   -- The first step grows the pool and waits for the first batch, so it is no guide to the rest.
   local is_second = not timeline.is_warm and number ~= (timeline.totals.first or number)
   if is_second and not timeline.profile then
      timeline.totals, timeline.is_warm = Totals.new(), true
   end
   timeline.totals:add(number, seconds, rows)
end

--- Call it before each batch.
---@param number integer of the update that the batch belongs to, from 1
function Timeline:step(number)
   if self == owner and not (self.step_began and number == self.number) then
      end_step(self)
      self.number = number
      begin_step(self)
   end
end

--- Marks work between steps, until the result is closed. The table leaves it out.
---@param name string
---@return table?
function Timeline:span(name)
   if self ~= owner then
      return nil
   end
   end_step(self)
   local began = core.clock()
   return scope.on_exit(function()
      core.trace_add(name, began)
   end)
end

---@param timeline dpt.Timeline
---@return string
local function describe_steps(timeline)
   local first, profile = timeline.totals.first, timeline.profile
   if first then
      return timeline.totals:format(profile ~= nil)
   elseif not profile then
      return "There is no table of ops, because the run made no steps"
   end
   return ("Nothing was profiled, because the run never made step %d%s"):format(
      profile[1],
      profile[2] > profile[1] and " or a later one in the range" or ""
   )
end

--- Collective. The table of one rank, on rank 0.
---@param timeline dpt.Timeline
---@param rank integer
---@return string
local function describe_steps_of(timeline, rank)
   local text = dist.rank() == rank and describe_steps(timeline) or ""
   return core.send_to_first(rank, dist.broadcast(#text, rank) --[[@as integer]], text)
end

--- Collective. Writes one trace for all ranks, and closes the timeline.
---@param path string? on rank 0; without it nothing is written
---@param worker integer? the rank to describe, where the ranks do different work
---@return string? text for people, unless neither a trace nor a profile was asked for
function Timeline:finish(path, worker)
   if self ~= owner then
      return nil
   end
   local _ <close> = self
   end_step(self)
   local _, dropped = core.trace_stop()
   local lines = { worker and describe_steps_of(self, worker) or describe_steps(self) }
   lines[#lines + 1] = not worker and self.totals:compare_ranks() or nil
   dropped = dist.allreduce(dropped)
   local has_spans = dist.allreduce(self.started and 1 or 0) > 0
   if chrome.write(has_spans and path or nil, self.started or core.clock(), dropped) then
      lines[#lines + 1] = ("Saved %s"):format(path)
      if dropped > 0 then
         local text = "It has room for the first %s spans of each rank; %s later ones were dropped"
         lines[#lines + 1] = text:format(format.count(self.capacity), format.count(dropped))
      end
   end
   return table.concat(lines, "\n")
end

--- Stops recording, and frees the record. It is not collective.
function Timeline:close()
   if self == owner then
      owner = nil
      core.profile_set_waiting(false)
      core.trace_discard()
   end
end

Timeline.__close = Timeline.close

--- All ranks must give the same settings.
---@param settings { trace: boolean?, profile: integer[]?, capacity: integer? }
---@return dpt.Timeline
local function new(settings)
   local made = setmetatable({
      traces = settings.trace,
      profile = settings.profile,
      capacity = settings.capacity or math.min(MAX_SPANS_A_RANK, MAX_SPANS_IN_ALL // core.size()),
      totals = Totals.new(),
   }, Timeline)
   if made.traces or made.profile then
      if owner then
         owner:close()
      end
      owner = made
   end
   if made.traces then
      start(made)
   end
   return made
end

return { new = new }
