local Server = require "dptlua.strategy.server"
local checks = require "support.checks"
local dpt = require "dptlua"
local launch = require "strategy.launch"
local messages = require "dptlua.messages"

local function assert_holds(texts, parts)
   assert.equal(#parts, #texts)
   for index, part in ipairs(parts) do
      assert.matches(part, texts[index], 1, true)
   end
end

describe("on three ranks,", function()
   local result_of = launch("parts", { ranks = 3 })

   it("a team has its own ranks, collectives and sums of gradients", function()
      local teams = result_of "teams"
      assert.same({ { 0, 2, 3, -1.5 }, { 0, 3, -3.5 } }, teams[1])
      assert.same({ { 1, 2, 3, -1.5 }, { 1, 3, -3.5 } }, teams[2])
      assert.same({ { 0, 1, 3, -3 }, { 2, 3, -3.5 } }, teams[3])
      assert.matches("in another team", teams[4])
   end)

   it("messages come from any sender, by tag and in order", function()
      local function from(rank)
         return { { rank, rank, { 300, 300 }, true }, { "i32", rank } }
      end
      assert.same({ { from(1), from(2) }, "other tag", "other tag" }, result_of "messages")
   end)

   it("a tensor sent during the pass over shapes arrives as zeros", function()
      assert.same({ 0, 0, 0 }, result_of "shapes")
   end)

   it("a message that cannot be delivered is refused", function()
      assert_holds(result_of "bad messages", {
         "send: rank 0 is this rank",
         "there is no rank 3; the ranks are 0 to 2",
         "a message cannot hold value.1",
         "the tag must be a whole number from 0 to 9999",
      })
   end)

   it("a master that waits for its workers leaves its core free", function()
      assert.is_true(result_of "idle" < 25)
   end)

   it("all of them hear why training cannot start", function()
      assert_holds(result_of "refusals", {
         "2 workers cannot share an epoch of only 1 sample",
         "was made by a different optimizer",
         "cannot resume",
      })
   end)
end)

describe("a synchronous master of 20 workers", function()
   local server, settled, answered, inbox

   local function deliver(sender, request)
      inbox = { request, sender }
      server:serve()
   end

   local function update(sender, clock)
      local mean = dpt.tensor { sender }
      deliver(sender, { kind = "update", clock = clock, reports = { {} }, mean = mean })
   end

   before_each(function()
      local office = { clock = 0, part = function() end }
      function office:settle(request, reply)
         table.insert(settled, request.mean and request.mean:item() or "dropped")
         self.clock = self.clock + (request.mean and 1 or 0)
         reply {}
      end
      server, settled, answered = Server.new(office, 20, true), {}, {}
      stub(messages, "receive", function()
         return table.unpack(inbox)
      end)
      stub(messages, "send", function(_, rank)
         table.insert(answered, rank)
      end)
      for sender = 1, 18 do
         update(sender, 0)
      end
      assert.same({ {}, {} }, { settled, answered })
   end)

   after_each(function()
      messages.receive:revert()
      messages.send:revert()
   end)

   it("steps with the mean of 19, and answers the last at once without a step", function()
      update(19, 0)
      assert.same({ { 10 }, 19 }, { settled, #answered })
      update(20, 0)
      assert.same({ { 10, "dropped" }, 20 }, { settled, answered[20] })
   end)

   it("steps when those that it waits for have left", function()
      deliver(19, { kind = "farewell", is_last = true })
      assert.same({}, settled)
      deliver(20, { kind = "farewell", is_last = true })
      assert.same({ { 9.5 }, 18 }, { settled, #answered })
   end)
end)

it("add_scaled adds a multiple of a difference, also of its own target", function()
   local add_scaled, into = dpt.strategy.add_scaled, dpt.tensor { 1, 2 }
   assert.same({ 7, 10 }, add_scaled(into, 2, dpt.tensor { 3, 4 }):totable())
   assert.same({ 4, 6 }, add_scaled(into, 0.5, dpt.tensor { 1, 2 }, into):totable())
   checks.refuses(function()
      add_scaled(into, 1, dpt.zeros { 3 })
   end, "the shapes {2} and {3} differ")
   checks.refuses(function()
      add_scaled(into, 1, into:to "i32")
   end, "f32 tensors on the cpu")
end)

it("a custom strategy has either an update or an optimizer for its workers", function()
   checks.refuses(function()
      dpt.strategy.Custom { "Mine", contact = print }
   end, "either update or worker_optimizer")
end)

it("a strategy's history cannot have the name of another of the run's files", function()
   checks.refuses(function()
      dpt.strategy.Downpour { history = "summary.json" }
   end, "history must be", "the run's own")
end)

describe("a stop rule's text", function()
   it("is refused unless it has all its parts", function()
      for _, text in ipairs { "", "acc", "acc,>", "acc,>=,1", "acc,~>,1", "acc,>,high" } do
         checks.refuses(function()
            dpt.callbacks.TargetMetric(text)
         end, "is no rule", "val_acc,>,0.97")
      end
      for _, text in ipairs { "", "-1", "2.5", "val_loss,4", "val_loss,=,4", "val_loss,<,4,5" } do
         checks.refuses(function()
            dpt.callbacks.EarlyStopping(text)
         end, "is no rule", "val_loss,<,4")
      end
   end)

   it("may be a bare patience, which watches val_loss", function()
      local callback, stops = dpt.callbacks.EarlyStopping " 2 ", {}
      for epoch, loss in ipairs { 3, 2, 2.5, 2.25 } do
         local function stop()
            table.insert(stops, epoch)
         end
         callback.on_epoch_end({ stop = stop }, { epoch = epoch, val_loss = loss })
      end
      assert.same({ 4 }, stops)
   end)
end)
