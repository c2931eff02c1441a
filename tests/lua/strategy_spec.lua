local expectations = require "strategy.expectations"
local launch = require "strategy.launch"

for layout, ranks in pairs { ["one master"] = 3, ["three masters"] = 7 } do
   describe("with " .. layout .. " and a fixed order of messages,", function()
      local result_of = launch("formulas", { ranks = ranks })
      for _, case in ipairs(expectations.CASES) do
         it(case .. " follows its formulas, over each sample once an epoch", function()
            expectations.check(result_of(case))
         end)
      end
   end)
end

describe("under a strategy", function()
   local result_of = launch("stops", { ranks = 3 })

   for _, case in ipairs { table.unpack(expectations.CASES, 1, 6) } do
      it("each stop rule ends all ranks of " .. case, function()
         for rule, epochs in ipairs { 3, 4, 5 } do
            local result = result_of("stops " .. case)[rule]
            assert.same({ ["0"] = epochs, ["1"] = epochs, ["2"] = epochs }, result.epochs)
            -- An epoch has about 11 batches, and each worker goes on until its next contact.
            assert.is_true(result.batches["1"] + result.batches["2"] <= 11 * epochs + 10)
         end
      end)

      it(case .. " goes on from where it stopped", function()
         local result = result_of("resumes " .. case)
         assert.is_true(result.losses[2] < result.losses[1])
         if case:find "^synchronous" then
            assert.equal(9, result.steps)
            assert.near(0, result.gap, 1e-5)
         else
            assert.equal(9 + 8, result.steps)
         end
      end)
   end

   it("a checkpoint from the middle of a run leaves each worker the rest of its batches", function()
      assert.same(
         { steps = 18, batches = { ["0"] = 0, ["1"] = 18 - 8, ["2"] = 15 - 8 } },
         result_of "crash"
      )
   end)

   it("a checkpoint of all-reduce is taken up at the same part of its epoch", function()
      assert.same(
         { epochs = 3, batches = { ["0"] = 0, ["1"] = 18 - 9, ["2"] = 15 - 7 } },
         result_of "from all-reduce"
      )
   end)

   it("the checkpoint that is kept with the tests resumes to what its run came to", function()
      local gap, batches = table.unpack((result_of "fixture"))
      assert.near(0, gap, 1e-5)
      assert.equal(18 - 8, batches)
   end)

   it("background validation serves meanwhile, and changes no result", function()
      local foreground, background = result_of "foreground", result_of "background"
      assert.equal(0, foreground.steps_meanwhile)
      assert.is_true(background.steps_meanwhile > 0)
      assert.equal(0, background.gap)
      assert.same(foreground.steps, background.steps)
      for _, field in ipairs { "weights", "losses" } do
         for index, value in ipairs(foreground[field]) do
            assert.near(value, background[field][index], 1e-5)
         end
      end
   end)

   it("workers follow what a callback does to their rate", function()
      local losses = result_of "rate"
      assert.is_true(losses[2] < losses[1], "the step that was under way")
      assert.equal(losses[2], losses[3])
   end)

   it("Downpour with one worker is plain training with the master's optimizer", function()
      local result = result_of "one worker"
      assert.near(0, result.gap, 1e-4)
      assert.near(result.losses[1], result.losses[2], 1e-5)
   end)
end)

it("50 runs with random delays, layouts and files all end", function()
   local runs = launch("chaos", { ranks = 7, timeout = 600 }) "runs"
   assert.equal(50, runs.whole + runs.stopped)
   assert.is_true(runs.whole >= 25 and runs.stopped >= 10)
end)
