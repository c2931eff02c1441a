--- What every master does: take its children's requests as they come, and hold their updates until
--- there are enough for a step.
local core = require "dptlua.core"
local messages = require "dptlua.messages"
local protocol = require "dptlua.strategy.protocol"

local QUORUM_PERCENT = 95

--- Where a master's requests go. `settle` calls `reply` once, and may work on after that.
---@class dpt.Office
---@field clock integer
---@field fetch fun(self: any, request: dpt.ChildRequest): dpt.Answer
---@field settle fun(self: any, update: dpt.ChildRequest, reply: fun(answer: dpt.Answer))
---@field part fun(self: any, farewell: dpt.ChildRequest, is_last: boolean)

---@class dpt.Server
---@field children integer that have not said farewell
---@field private office dpt.Office
---@field private is_synchronous boolean
---@field private held dpt.ChildRequest? the updates that wait for a quorum, as one
---@field private senders integer[] of those
local Server = {}
Server.__index = Server

---@param office dpt.Office
---@param children integer
---@param is_synchronous boolean
---@return dpt.Server
function Server.new(office, children, is_synchronous)
   local fields = { office = office, children = children, is_synchronous = is_synchronous }
   fields.senders = {}
   return setmetatable(fields, Server)
end

---@param update dpt.ChildRequest
local function release(update)
   core.release(update.mean)
   core.release(update.statistics)
   update.mean, update.statistics = nil, nil
end

--- A running mean, which leaves an element exactly as it is where all workers agree on it.
---@param held dpt.ChildRequest
---@param update dpt.ChildRequest
local function merge(held, update)
   table.move(update.reports, 1, #update.reports, #held.reports + 1, held.reports)
   local part = #update.reports / #held.reports
   core.add_scaled(held.mean, part, update.mean, held.mean)
   if held.statistics then
      core.add_scaled(held.statistics, part, update.statistics, held.statistics)
   end
   held.clock = math.min(held.clock, update.clock)
   release(update)
end

---@private
---@param update dpt.ChildRequest
---@param senders integer[]
function Server:settle(update, senders)
   self.office:settle(update, function(answer)
      for _, sender in ipairs(senders) do
         messages.send(answer, sender, protocol.TAG)
      end
   end)
   release(update)
end

---@private
function Server:check_quorum()
   local quorum = self.is_synchronous and (QUORUM_PERCENT * self.children + 99) // 100 or 1
   local held, senders = self.held, self.senders
   if held and #senders >= quorum then
      self.held, self.senders = nil, {}
      self:settle(held, senders)
   end
end

---@private
---@param update dpt.ChildRequest
---@param sender integer
function Server:accept(update, sender)
   if not update.mean or self.is_synchronous and update.clock ~= self.office.clock then
      release(update)
      return self:settle(update, { sender })
   elseif self.held then
      merge(self.held, update)
   end
   self.held = self.held or update
   self.held.wants_weights = self.held.wants_weights or update.wants_weights
   table.insert(self.senders, sender)
   self:check_quorum()
end

--- Waits for one request, and deals with it.
function Server:serve()
   local request, sender = messages.receive(nil, protocol.TAG)
   if request.kind == "fetch" then
      messages.send(self.office:fetch(request), sender, protocol.TAG)
   elseif request.kind == "update" then
      self:accept(request, sender)
   else
      self.children = self.children - (request.is_last and 1 or 0)
      self.office:part(request, self.children == 0)
      self:check_quorum()
   end
end

--- Whether `serve` would find a request at once.
---@return boolean
function Server:has_request()
   return self.children > 0 and core.has_message(nil, protocol.TAG)
end

--- Serves until all children have left, and holds nothing back any more.
function Server:drain()
   self.is_synchronous = false
   self:check_quorum()
   while self.children > 0 do
      self:serve()
   end
end

return Server
