--- Rank 0's view of one entry: it lines up what each rank writes, and shows that while they run.
--- The first texts of all ranks are compared, then the second, and so on.
local core = require "dptlua.core"
local merging = require "dptlua.repl.merging"
local wire = require "dptlua.repl.wire"

-- An entry may give these names to anything.
local io, math, pairs, setmetatable = io, math, pairs, setmetatable

--- How long a text waits for those of the other ranks.
local PATIENCE_SECONDS = 2
local PAUSE_SECONDS = 1e-3

---@class dpt.Voice
---@field [integer] { text: string, time: number } those from `first` to `last` are not shown yet
---@field first integer
---@field last integer
---@field is_done boolean?
---@field is_late boolean? it is not waited for until it writes again

---@class dpt.Chorus
---@field voices table<integer, dpt.Voice> by rank
---@field size integer
---@field values table<integer, string>
---@field failures table<integer, string>
---@field heard_at number
local Chorus = {}
Chorus.__index = Chorus

---@param size integer
---@return dpt.Chorus
function Chorus.new(size)
   local voices = {}
   for rank = 0, size - 1 do
      voices[rank] = { first = 1, last = 0 }
   end
   local fields = { voices = voices, size = size, values = {}, failures = {}, heard_at = 0 }
   return setmetatable(fields, Chorus)
end

---@param kind string
---@param text string
---@param rank integer
function Chorus:hear(kind, text, rank)
   local voice = self.voices[rank]
   self.heard_at = core.clock()
   if kind == wire.OUTPUT then
      voice.last, voice.is_late = voice.last + 1, false
      voice[voice.last] = { text = text, time = self.heard_at }
   elseif kind == wire.DONE then
      voice.is_done = true
   else
      self[kind == wire.VALUES and "values" or "failures"][rank] = text
   end
end

--- Shows each rank's next text, unless one is still worth waiting for. Returns whether it did.
---@private
---@return boolean
function Chorus:show_next()
   local texts, oldest, is_short = {}, math.huge, false
   for rank, voice in pairs(self.voices) do
      local next_up = voice[voice.first]
      if next_up then
         texts[rank], oldest = next_up.text, math.min(oldest, next_up.time)
      end
      is_short = is_short or not (next_up or voice.is_done or voice.is_late)
   end
   if oldest == math.huge or is_short and core.clock() < oldest + PATIENCE_SECONDS then
      return false
   end
   for rank, voice in pairs(self.voices) do
      voice.is_late = not texts[rank]
      if texts[rank] then
         voice[voice.first], voice.first = nil, voice.first + 1
      end
   end
   merging.show(io.stdout, texts, self.size)
   return true
end

--- Takes in what has come, and shows what is ready.
function Chorus:advance()
   for kind, text, rank in wire.poll do
      self:hear(kind, text, rank)
   end
   while self:show_next() do
   end
end

---@private
---@param is_over fun(): any
function Chorus:advance_until(is_over)
   self:advance()
   while not is_over() do
      core.sleep(PAUSE_SECONDS)
      self:advance()
   end
end

--- Rank 0's own text. It is shown before this returns, since a long op may follow.
---@param text string
function Chorus:say(text)
   local voice = self.voices[0]
   self:hear(wire.OUTPUT, text, 0)
   self:advance_until(function()
      return voice.first > voice.last
   end)
end

--- The ranks that are still in the entry.
---@return integer[]
function Chorus:unfinished()
   local ranks = {}
   for rank, voice in pairs(self.voices) do
      ranks[#ranks + 1] = not voice.is_done and rank or nil
   end
   return ranks
end

--- Listens until all are done, or the rest have fallen silent: they may be in a collective.
function Chorus:linger()
   self:advance_until(function()
      return #self:unfinished() == 0 or core.clock() > self.heard_at + PATIENCE_SECONDS
   end)
end

--- For when all ranks have left the entry. Shows the rest, and then the values and the errors.
function Chorus:finish()
   self:advance_until(function()
      return #self:unfinished() == 0
   end)
   merging.show(io.stdout, self.values, self.size)
   merging.show(io.stderr, self.failures, self.size)
end

return Chorus
