--- The REPL on several ranks. Rank 0 reads each entry and sends it to the others, which send back
--- what they write.
local Chorus = require "dptlua.repl.chorus"
local capture = require "dptlua.repl.capture"
local core = require "dptlua.core"
local merging = require "dptlua.repl.merging"
local wire = require "dptlua.repl.wire"

-- An entry may give these names to anything.
local debug, error, io, ipairs, math, next = debug, error, io, ipairs, math, next
local os, pcall, table = os, pcall, table

local ranks = {}

local IDLE_PAUSE_SECONDS = 0.01
local INSTRUCTIONS_BETWEEN_LOOKS, SECONDS_BETWEEN_LOOKS = 500, 0.1

--- mpirun forwards stdout and stderr apart, so a prompt could overtake an error.
local FORWARDING_SECONDS = 0.02

--- In the whole job, whatever team an entry has left current.
local rank, size = 0, 1

--- Collective. Waits until all ranks have left the entry. Until then it answers their collectives,
--- each of which fails and shows where this rank is.
---@param is_leaving boolean?
---@param failure string? this rank's, which nobody else will show if the job has to end
---@return boolean is_any_leaving
local function meet(is_leaving, failure)
   local has_met, message = pcall(core.end_entry, failure ~= nil)
   if not has_met then
      error((failure or "") .. message, 0)
   end
   local team = core.team_enter(core.whole_job)
   local wishes = core.gather_number("leaving the REPL", is_leaving and 1 or 0)
   core.team_enter(team)
   return math.max(table.unpack(wishes)) > 0
end

--- Sleeps until something has been typed, which is no stall however long it takes. Returns nil at
--- the end of the input.
---@return string?
local function wait_for_typed_entry()
   while true do
      local kind, text = wire.poll(0)
      if kind == wire.ENTRY or kind == wire.END_OF_INPUT then
         return kind == wire.ENTRY and text or nil
      elseif not kind then
         core.sleep(IDLE_PAUSE_SECONDS)
      end
   end
end

---@param read fun(): string?
---@return string?
local function share_entry(read)
   local text = read()
   for other = 1, size - 1 do
      wire.send(other, text and wire.ENTRY or wire.END_OF_INPUT, text)
   end
   return text
end

---@param outcome dpt.ReplOutcome
---@param tell fun(kind: string, text: string)
local function report(outcome, tell)
   local text = outcome.values or outcome.failure
   if text then
      tell(outcome.values and wire.VALUES or wire.FAILURE, text)
   end
   tell(wire.DONE, "")
end

--- Ends an entry. Returns whether any rank is leaving the REPL.
---@alias dpt.EntryEnding fun(outcome: dpt.ReplOutcome, is_leaving: boolean?): boolean

---@return dpt.EntryEnding
local function lead()
   local chorus, is_busy, next_look = Chorus.new(size), false, 0
   capture.listen(function(text)
      is_busy = true
      chorus:say(text)
      is_busy = false
   end)
   -- So that the others are heard while this rank computes in silence.
   debug.sethook(function()
      if not is_busy and core.clock() > next_look then
         next_look = core.clock() + SECONDS_BETWEEN_LOOKS
         chorus:advance()
      end
   end, "", INSTRUCTIONS_BETWEEN_LOOKS)

   return function(outcome, is_leaving)
      debug.sethook()
      capture.listen(nil)
      report(outcome, function(kind, text)
         chorus:hear(kind, text, 0)
      end)
      chorus:linger()
      -- This rank can show nothing while it waits to meet.
      for _, other in ipairs(chorus:unfinished()) do
         wire.send(other, wire.SPEAK_ALONE)
      end
      local is_any_leaving = meet(is_leaving, outcome.failure)
      chorus:finish()
      core.sleep(next(chorus.failures) and FORWARDING_SECONDS or 0)
      return is_any_leaving
   end
end

---@return dpt.EntryEnding
local function follow()
   local speaks_alone = false
   capture.listen(function(text)
      speaks_alone = speaks_alone or wire.poll(0) == wire.SPEAK_ALONE
      if speaks_alone then
         merging.show(io.stdout, { [rank] = text }, size)
      else
         wire.send(0, wire.OUTPUT, text)
      end
   end)
   return function(outcome, is_leaving)
      capture.listen(nil)
      report(outcome, function(kind, text)
         wire.send(0, kind, text)
      end)
      return meet(is_leaving, outcome.failure)
   end
end

--- Collective. Returns nil if this is the only rank.
---@return dpt.ReplAudience?
function ranks.join()
   local team = core.team_enter(core.whole_job)
   rank, size = core.rank(), core.size()
   core.team_enter(team)
   if size == 1 then
      return nil
   end
   meet()
   local is_over = false
   local end_entry ---@type dpt.EntryEnding?
   capture.install()

   -- A rank that just went would leave the others waiting for it.
   local exit = os.exit
   function os.exit(...) -- luacheck: ignore 122
      if end_entry then
         end_entry({}, true)
         meet() -- a failing status would end rank 0 before it had shown everything
      end
      exit(...)
   end

   return {
      is_first = rank == 0,
      size = size,
      next_entry = function(read)
         if is_over then
            meet()
            return nil
         end
         return (rank == 0 and share_entry or wait_for_typed_entry)(read)
      end,
      perform = function(evaluate)
         end_entry = rank == 0 and lead() or follow()
         is_over = end_entry(evaluate())
         end_entry = nil
      end,
   }
end

return ranks
