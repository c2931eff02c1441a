--- The REPL's messages between rank 0 and the others. Each is a letter for its kind, and a text.
local core = require "dptlua.core"

local table = table -- an entry may give this name to anything

local wire = {
   -- From rank 0.
   ENTRY = "e",
   END_OF_INPUT = "q",
   SPEAK_ALONE = "s",
   -- To rank 0.
   OUTPUT = "o",
   VALUES = "v",
   FAILURE = "f",
   DONE = "d",
}

local TAG = core.repl_tag
local MORE = "+"

--- MPI sends this much without waiting for the receiver, which may be in a collective.
local PIECE_BYTES = 1000

---@param rank integer
---@param kind string
---@param text string?
function wire.send(rank, kind, text)
   text = text or ""
   for first = 1, #text + 1, PIECE_BYTES do
      local last = first + PIECE_BYTES - 1
      core.send_text(rank, TAG, (last > #text and kind or MORE) .. text:sub(first, last))
   end
end

--- The next message from `rank`, or from any if that is nil. Returns nothing if none has come.
---@param rank integer?
---@return string? kind
---@return string text
---@return integer sender
function wire.poll(rank)
   if not core.has_message(rank, TAG) then
      return nil, "", 0
   end
   local pieces = {}
   local piece
   repeat
      piece, rank = core.receive_text(rank, TAG)
      pieces[#pieces + 1] = piece:sub(2)
   until piece:sub(1, 1) ~= MORE
   return piece:sub(1, 1), table.concat(pieces), rank
end

return wire
