--- Once it has warmed up, a step allocates nothing on the card and never lets it run dry.
local files = require "support.files"
local json = require "dkjson"
local noise = require "support.noise"
local process = require "support.process"
local stand_in = require "support.stand_in"

-- run:log reads back when enough time has passed, so the script stops the clock that it goes by.
-- Each rank writes what the trace gained over steps 5 to 12, and then over one deliberate read.
local SCRIPT = [[
   local dpt, json = require "dptlua", require "dkjson"
   local nn = dpt.nn
   local ticks = 0
   require("dptlua.core").clock = function() ticks = ticks + 1e-6 return ticks end
   require("dptlua.core").communication_seconds = function() return 0 end

   local defaults = { batch = 4, epochs = 1, vit = false, recompute = false }
   local args = dpt.cli("Count", defaults):parse()
   local train = dpt.data.open(args):map { dpt.transforms.normalize(128, 64) }
   local function conv() return nn.Conv2d { 8, padding = "same" } end
   local model = nn.Sequential {
      conv(), nn.BatchNorm(), nn.ReLU(), nn.MaxPool { 2 },
      nn.Residual { conv(), nn.BatchNorm() }, nn.ReLU(),
      nn.GlobalAvgPool(), nn.Dropout { 0.1 }, nn.Dense { 3 },
   }
   if args.vit then -- with enough tokens for fused attention
      train = dpt.data.open(args):map { dpt.transforms.resize(24), dpt.transforms.scale(1 / 255) }
      model = dpt.models.vit {
         3, patch = 4, width = 32, depth = 2, heads = 2, mlp = 64, recompute = args.recompute,
      }
   end
   local optimizer = dpt.optim.Adam { lr = dpt.schedule.cosine { 1e-3 } }
   local run <close> = dpt.run { args = args, model = model, optimizer = optimizer, train = train }

   local pid = io.lines("/proc/self/stat", "n")()
   local trace = assert(io.open(os.getenv "STAND_IN_TRACE" .. "." .. pid))
   local function new_events()
      local counts = { malloc = 0, free = 0, host_alloc = 0, stall = 0, launch = 0 }
      for event in trace:read("a"):gmatch "(%S+)[^\n]*" do
         counts[event] = (counts[event] or 0) + 1
      end
      return counts
   end

   local seen = {}
   for _ in run:epochs() do
      for x, y in run:batches() do
         local logits = model(x)
         local loss = dpt.losses.cross_entropy(logits, y)
         loss:backward()
         optimizer:step()
         run:log { loss = loss, accuracy = dpt.metrics.accuracy(logits, y) }
         if optimizer.steps == 4 then
            seen.start = new_events()
         elseif optimizer.steps == 12 then
            seen.steady = new_events()
            loss:item()
            seen.read = new_events()
         end
      end
   end
   run:finish()
   local file <close> = assert(io.open(dpt.dist.rank() .. ".json", "w"))
   file:write(json.encode(seen))
]]

local DATA = noise(56)

local function check_steady(flags, options, is_fused)
   stand_in.trace(options)
   local words = { "--data", DATA, "--device", "cuda", table.unpack(flags) }
   local cwd = process.succeeded(process.script(SCRIPT, words, options)).cwd
   for rank = 0, (options.ranks or 1) - 1 do
      local seen = json.decode(files.read(("%s/%d.json"):format(cwd, rank))) --[[@as table]]
      assert.is_true(seen.start.malloc > 0 and seen.start.host_alloc > 0 and seen.read.stall > 0)
      local steady = seen.steady
      assert.is_true(steady.launch > 0)
      assert.equal(options.ranks ~= nil, steady.nccl ~= nil)
      assert.equal(is_fused or false, steady.attention ~= nil)
      steady.launch, steady.nccl, steady.attention, steady.copy = nil, nil, nil, nil
      assert.same({ malloc = 0, free = 0, host_alloc = 0, stall = 0 }, steady)
   end
end

describe("a steady step, with its loading and logging, has no allocation and no stall", function()
   it("on one rank in f32", function()
      check_steady({}, { env = { STAND_IN_WORK = "skip" } })
   end)

   it("on two ranks in bf16, with synchronised batch norm", function()
      local options = stand_in.two_ranks { STAND_IN_PRIORITY = "reduce" }
      check_steady({ "--dtype", "bf16", "--sync-bn" }, options)
   end)

   it("for a ViT in f32", function()
      check_steady({ "--vit" }, { env = { STAND_IN_WORK = "skip" } })
   end)

   it("for a ViT that recomputes, on two ranks with fused attention", function()
      check_steady({ "--vit", "--recompute", "--dtype", "bf16" }, stand_in.two_ranks(), true)
   end)
end)
