--- What the results of `strategy.formulas` must be, on any device.
local assert = require "luassert"

local expectations = { CASES = {} }

for _, name in ipairs { "Downpour", "EASGD", "GEM", "LocalSGD" } do
   table.insert(expectations.CASES, "asynchronous " .. name)
   table.insert(expectations.CASES, "synchronous " .. name)
end

function expectations.check(results)
   assert.equal(2, #results)
   for _, result in ipairs(results) do
      assert.near(0, result.gap, 1e-5)
      assert.is_true(result.moved > 0.1)
      assert.equal(table.unpack(result.steps))
      assert.same(table.unpack(result.staleness))
      assert.near(result.statistic[1], result.statistic[2], 1e-5)
   end
end

return expectations
