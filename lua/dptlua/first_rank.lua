--- Work that only rank 0 can or need do, such as on files that others may not see.
local core = require "dptlua.core"
local json = require "dptlua.json"
local scope = require "dptlua.scope"

--- Collective. Runs `body` on rank 0. All ranks get its result, which is plain data, or its error.
---@generic T
---@param call string
---@param body fun(): T
---@return T
return function(call, body)
   if core.size() == 1 then
      return body()
   end
   local outcome = {}
   if core.rank() == 0 then
      local _ <close> = scope.switch(core.set_excuse, "its files")
      local is_done, result = pcall(body)
      outcome = is_done and { result = result } or { failure = tostring(result) }
   end
   outcome = json.decode(core.broadcast_text(call, json.encode(outcome)))
   if outcome.failure then
      error(outcome.failure, 0)
   end
   return outcome.result
end
