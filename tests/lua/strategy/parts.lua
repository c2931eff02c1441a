--- Teams, messages, an idle master and mistakes in a strategy, on three ranks.
local core = require "dptlua.core"
local dpt = require "dptlua"
local toy = require "strategy.toy"

local dist = dpt.dist

local function failure_of(body, ...)
   return select(2, pcall(body, ...))
end

do
   local team = dist.split(toy.rank // 2)
   local weight = dpt.nn.parameter(dpt.zeros { 1 })
   local optimizer = dpt.optim.SGD { lr = 1 }
   local function step()
      (weight * (toy.rank + 1)):sum():backward()
      optimizer:step()
      return weight:item()
   end
   local inside
   do
      local _ <close> = team:enter()
      optimizer:bind { weight }
      inside = { dist.rank(), dist.size(), dist.allreduce(toy.rank + 1), step() }
   end
   local refusal = failure_of(optimizer.step, optimizer)
   optimizer:bind { weight }
   local all = toy.gather { inside, { dist.rank(), dist.size(), step() } }
   toy.report("teams", { all[0], all[1], all[2], refusal })
end

if toy.rank > 0 then
   dist.send("other tag", 0, 8)
   dist.send({ rank = toy.rank, big = dpt.full({ 300, 300 }, toy.rank), odd = 0 / 0 }, 0, 7)
   dist.send(dpt.tensor({ toy.rank }, { dtype = "i32" }), 0, 7)
else
   local by_sender = { {}, {} }
   for _ = 1, 4 do
      local value, sender = dist.receive(nil, 7)
      local is_tensor = dpt.is_tensor(value)
      table.insert(
         by_sender[sender],
         is_tensor and { value:dtype(), value:item() }
            or { value.rank, value.big:mean():item(), value.big:shape(), value.odd ~= value.odd }
      )
   end
   toy.report("messages", { by_sender, (dist.receive(2, 8)), (dist.receive(1, 8)) })
   toy.report("bad messages", {
      failure_of(dist.send, 1, 0),
      failure_of(dist.send, 1, 3),
      failure_of(dist.send, { print }, 1),
      failure_of(dist.receive, 1, 10000),
   })
end

if toy.rank == 1 then
   local Send = dpt.nn.module "Send"
   function Send.forward(_, x)
      dist.send(x:reshape { 3 }, 0, 9)
      return x
   end
   Send():initialize { 3 }
elseif toy.rank == 0 then
   toy.report("shapes", dist.receive(1, 9):totable())
end

do
   local model = toy.model(function()
      core.sleep(0.1)
   end)
   local case = { name = "Downpour", monitor = true }
   local _, history = toy.fit(case, { model = model, train = toy.data(10), batch = 1 })
   toy.report("idle", history[1].cpu_percent)
end

do
   local case, data = { name = "Downpour" }, toy.data(4)
   toy.fit(case, { train = data, out = "taken" })
   local refusals = {
      failure_of(toy.fit, case, { train = toy.data(1) }),
      failure_of(toy.fit, { name = "EASGD" }, { train = data, out = "taken" }),
      failure_of(toy.fit, case, { train = data, loss = "cross_entropy", resume = "absent" }),
   }
   toy.report("refusals", toy.gather(refusals)[2])
end
