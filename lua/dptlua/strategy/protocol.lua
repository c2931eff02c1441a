--- What workers and masters say to each other. A child sends one request at a time and waits for
--- its answer, and a master speaks only in answer, so no two ranks ever wait for each other.
local messages = require "dptlua.messages"

local protocol = {}

--- That of requests and answers, and that of what is said before and after training.
protocol.TAG, protocol.SIDE_TAG = messages.LAST_FREE_TAG + 1, messages.LAST_FREE_TAG + 2

--- What a worker has done since its last update.
---@class dpt.WorkerReport
---@field worker integer
---@field position integer its steps in all
---@field clock integer the master's, at its last answer
---@field samples integer
---@field sums table<string, number> of the loss and each metric, over those
---@field signal string? one that any of its ranks has caught

---@class dpt.ChildRequest
---@field kind "update"|"fetch"|"farewell" a farewell gets no answer
---@field wants_weights boolean?
---@field clock integer? of an update, as are the next three: the oldest of its reports'
---@field reports dpt.WorkerReport[]?
---@field mean dpt.Tensor? of those workers' updates; nil if a master has dropped it as stale
---@field statistics dpt.Tensor? the mean of their buffers
---@field signal string? one that a master on the way has caught
---@field worker integer? of a farewell, as are the next two
---@field state dpt.WorkerState?
---@field is_last boolean? the sender has no more to say

---@class dpt.Answer
---@field clock integer the updates that rank 0 has made
---@field epoch integer rank 0's
---@field weights dpt.Tensor?
---@field stop boolean
---@field lr number? of the run's optimizer, which callbacks may have changed, as they may the next
---@field rate_factor number

---@param master integer
---@param request dpt.ChildRequest
---@return dpt.Answer
function protocol.ask(master, request)
   messages.send(request, master, protocol.TAG)
   return (messages.receive(master, protocol.TAG))
end

return protocol
