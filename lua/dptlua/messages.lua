--- Plain data, with any tensors in it, from one rank of the whole job to another. It travels as a
--- text and then its tensors.
local core = require "dptlua.core"
local state = require "dptlua.checkpoint.state"

local messages = {}

--- Scripts have the tags up to this one, and the library those after it.
messages.LAST_FREE_TAG = 9999

---@param value any but nil
---@param rank integer
---@param tag integer
function messages.send(value, rank, tag)
   local text, tensors = state.encode(value, "message")
   core.send_text(rank, tag, text)
   for _, tensor in ipairs(tensors) do
      core.send_tensor(rank, tag, tensor)
   end
end

---@param rank integer? nil for whichever sends first
---@param tag integer
---@return any value
---@return integer sender
function messages.receive(rank, tag)
   local text, sender = core.receive_text(rank, tag)
   local function next_tensor()
      return core.receive_tensor(sender, tag)
   end
   return state.decode(text, next_tensor), sender
end

return messages
