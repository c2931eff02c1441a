--- Ranks, collectives, teams and messages. All but the last work on one rank too.
local communication = require "dptlua.communication"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local messages = require "dptlua.messages"
local options = require "dptlua.options"
local scope = require "dptlua.scope"

local dist = { rank = core.rank, size = core.size, local_rank = core.local_rank }
dist.configure = communication.configure

---@type dpt.OptionKind
local VALUE = {
   "a tensor or a number",
   function(value)
      return type(value) == "number" or core.is_tensor(value)
   end,
}
local WAY = options.one_of { "sum", "mean", "min", "max" }

--- Waits for all ranks.
function dist.barrier()
   core.barrier "barrier"
end

---@param numbers number[]
---@param how string
---@return number
local function combine(numbers, how)
   local result = numbers[1]
   for index = 2, #numbers do
      local number = numbers[index]
      if how == "sum" or number ~= number then
         result = result + number
      else
         result = math[how](result, number)
      end
   end
   return result
end

--- Combines `x` over all ranks.
---@generic T: dpt.Tensor|number
---@param x T
---@param how? "sum"|"mean"|"min"|"max" the default is "sum"
---@return T
function dist.allreduce(x, how)
   options.check("allreduce: x", x, VALUE)
   local way = options.check("allreduce: how", how == nil and "sum" or how, WAY) --[[@as string]]
   local call, step = ("allreduce (%s)"):format(way), way == "mean" and "sum" or way
   local result
   if type(x) == "number" then
      result = combine(core.gather_number(call .. " of a number", x), step)
   else
      ---@cast x dpt.Tensor
      result = core.allreduce(call, x:dtype() == "u8" and step == "sum" and x:to "i32" or x, step)
   end
   return way == "mean" and result / dist.size() or result
end

--- Gives every rank the `x` of rank `root`.
---@generic T: dpt.Tensor|number
---@param x T
---@param root? integer the default is 0
---@return T
function dist.broadcast(x, root)
   options.check("broadcast: x", x, VALUE)
   root = options.check("broadcast: root", root == nil and 0 or root, "whole") --[[@as integer]]
   if root >= dist.size() then
      errors.raise("broadcast: root is %d, but the ranks are 0 to %d", root, dist.size() - 1)
   end
   local call = ("broadcast (from rank %d)"):format(root)
   if type(x) == "number" then
      return core.gather_number(call .. " of a number", x)[root + 1]
   end
   return core.broadcast(call, x, root)
end

--- Joins tensors along their first dimension, or lists numbers, in the order of the ranks.
---@param x dpt.Tensor
---@return dpt.Tensor
---@overload fun(x: number): number[]
function dist.allgather(x)
   options.check("allgather: x", x, VALUE)
   if type(x) == "number" then
      return core.gather_number("allgather of a number", x) --[[@as any]]
   end
   return core.allgather("allgather", x)
end

---@class dpt.Team
---@field package handle userdata
local Team = { __name = "team" }

--- Until the result is closed, `rank`, `size`, collectives, loaders and optimizers are the team's.
---@return table
function Team:enter()
   return scope.switch(core.team_enter, self.handle)
end

options.guard_methods(Team, "team", function(value)
   return getmetatable(value) == Team
end)
Team.__index = Team

---@param last integer
---@return dpt.OptionKind
local function whole_up_to(last)
   return {
      ("a whole number from 0 to %d"):format(last),
      function(value)
         return type(value) == "number" and math.tointeger(value) and value >= 0 and value <= last
      end,
   }
end

local INDEX, TAG = whole_up_to(0x7fffffff), whole_up_to(messages.LAST_FREE_TAG)

---@param what string
---@param tag any
---@return integer
local function read_tag(what, tag)
   return tag == nil and 0 or options.check(what .. ": the tag", tag, TAG)
end

--- Collective. The ranks that give the same number form a team, in their present order.
---@param color integer
---@return dpt.Team
function dist.split(color)
   local handle = core.team_split(options.check("split: the number", color, INDEX))
   return setmetatable({ handle = handle }, Team)
end

--- Sends a tensor, or plain data that may hold some. It may wait until that has been received.
---@param value any
---@param rank integer in the whole job
---@param tag? integer the default is 0
function dist.send(value, rank, tag)
   if value == nil then
      errors.raise "send: the value is nil"
   end
   options.check("send: the rank", rank, INDEX)
   messages.send(value, rank, read_tag("send", tag))
end

--- Sleeps until a value with that tag has come.
---@param rank? integer in the whole job; by default whichever sends first
---@param tag? integer the default is 0
---@return any value
---@return integer sender
function dist.receive(rank, tag)
   if rank ~= nil then
      options.check("receive: the rank", rank, INDEX)
   end
   return messages.receive(rank, read_tag("receive", tag))
end

return dist
