--- A master other than rank 0. It passes its workers' requests on, and rank 0's answers back.
local Server = require "dptlua.strategy.server"
local Usage = require "dptlua.strategy.usage"
local core = require "dptlua.core"
local messages = require "dptlua.messages"
local preemption = require "dptlua.run.preemption"
local protocol = require "dptlua.strategy.protocol"

---@class dpt.Relay: dpt.Office
---@field package rank integer
---@field package epoch integer rank 0's, as last heard
---@field package usage dpt.Usage?
---@field package records table<string, number>[]
local Relay = {}
Relay.__index = Relay

function Relay:end_epoch()
   table.insert(self.records, self.usage and self.usage:fill { epoch = self.epoch } or nil)
end

function Relay.fetch(_, request)
   return protocol.ask(0, request)
end

function Relay:settle(update, reply)
   update.signal = preemption.own(self.rank)
   local answer = protocol.ask(0, update)
   reply(answer)
   core.release(answer.weights)
   if answer.epoch > self.epoch then
      self:end_epoch()
   end
   self.clock, self.epoch = answer.clock, answer.epoch
end

function Relay.part(_, farewell, is_last)
   farewell.is_last = is_last
   messages.send(farewell, 0, protocol.TAG)
end

--- Serves until its workers have left.
---@param job dpt.StrategyJob
---@param opening dpt.Opening
---@return table<string, number>[] records of its epochs, if it is monitored
return function(job, opening)
   local settings = job.strategy.settings
   local relay = setmetatable({
      rank = job.layout.rank,
      clock = opening.clock,
      epoch = opening.epoch,
      usage = settings.monitor and Usage.new() or nil,
      records = {},
   }, Relay)
   local server = Server.new(relay, job.layout:children(), settings.synchronous or false)
   while server.children > 0 do
      server:serve()
   end
   relay:end_epoch()
   return relay.records
end
