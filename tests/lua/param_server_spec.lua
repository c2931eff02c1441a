local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"
local runs = require "support.runs"

local EXAMPLE = files.root .. "/examples/param_server.lua"

--- Two inputs, and two outputs of which each can be told from one input.
local MODEL = [[
   local nn = require("dptlua").nn
   local Pair = nn.module "Pair"
   function Pair:forward(x) return { self.left(x[1]), self.right(x[2]) } end
   return function() return Pair { left = nn.Dense { 2 }, right = nn.Dense { 2 } } end
]]

local cwd = files.temp_folder()

local function write_list(name, counts)
   local lines = {}
   for index, count in ipairs(counts) do
      local a, b = dpt.randn { count, 2 }, dpt.randn { count, 2 }
      lines[index] = ("%s-%d.h5\n"):format(name, index)
      dpt.io.save(cwd .. "/" .. lines[index]:sub(1, -2), {
         ["features/a"] = a,
         ["features/b"] = b,
         ["labels/a"] = a:argmax(-1),
         ["labels/b"] = b:argmin(-1),
      })
   end
   files.write(("%s/%s.list"):format(cwd, name), table.concat(lines))
end

dpt.seed(1)
write_list("train", { 150, 30, 20, 120 })
write_list("valid", { 100 })
files.write(cwd .. "/pair.lua", MODEL)

local function run(ranks, line)
   local words = { EXAMPLE }
   for word in line:gmatch "%S+" do
      words[#words + 1] = word
   end
   return process.dptlua(words, { ranks = ranks, cwd = cwd })
end

local JOB = "pair.lua train.list valid.list --loss categorical_crossentropy --batch-per-rank 8 "

--- Asserts that all that `kept` has is in `written` too, with the same type.
local function has_fields_of(kept, written, place)
   assert.equal(type(kept), type(written), place)
   for key, value in pairs(type(kept) == "table" and kept or {}) do
      has_fields_of(value, written[key], place .. "." .. key)
   end
end

describe("examples/param_server.lua", function()
   it("trains on groups of arrays, and records the history and the trace of all ranks", function()
      local flags = "--masters 2 --processes 2 --mode gem --gem-lr 0.1 --epochs 2 --monitor "
         .. "--trace --thread-validation --trial-name t --out all"
      process.succeeded(run(6, JOB .. flags))
      local written = runs.json(cwd .. "/all", "pair_t_history")
      local root = written.history["0"]
      assert.same(
         { 16, "gem", true },
         { written.args.batch, written.args.mode, written.train_time > 0 }
      )
      assert.is_true(root.val_acc[2] > 0.9 and root.val_loss[2] < root.val_loss[1])
      assert.same({ 20, 40 }, root.step)
      for rank, role in ipairs { "master", "worker", "worker", "worker", "worker" } do
         local own = written.history[tostring(rank)]
         assert.same({ role, { 1, 2 } }, { own.role, own.epoch })
         assert.is_true(own.cpu_percent[2] > 0 and own.resident_mb[2] > 1)
         assert.is_true(role == "master" or own.loss[2] < own.loss[1] and own.acc[2] > 0.5)
      end
      local steps, updates = { 0, 0, 0, 0, 0, 0 }, { 0, 0, 0, 0, 0, 0 }
      for _, event in ipairs(runs.json(cwd .. "/all", "trace").traceEvents) do
         local counts = event.name == "step" and steps or event.name == "update" and updates or {}
         counts[event.pid + 1] = (counts[event.pid + 1] or 0) + 1
      end
      assert.same({ { 0, 0, 20, 20, 20, 20 }, { 40, 0, 0, 0, 0, 0 } }, { steps, updates })
      assert.equal(6, runs.json(cwd .. "/all", "summary").ranks)
   end)

   it("writes a history with all that version 1 had", function()
      process.succeeded(run(2, JOB .. "--mode easgd --epochs 1 --out kept"))
      local written = runs.json(cwd .. "/kept", "pair_train_history")
      assert.equal(1, written.format_version)
      has_fields_of(runs.json(files.root .. "/tests/fixtures", "strategy_history_v1"), written, "")
   end)

   it("stops at a target, and goes on with --restore", function()
      local flags = JOB .. "--mode easgd --epochs 3 --synchronous "
      process.succeeded(run(3, flags .. "--target-metric val_acc,>,0.5 --out first"))
      assert.equal(1, runs.json(cwd .. "/first", "summary").epochs)
      process.succeeded(run(3, flags .. "--restore first --out second"))
      local history = runs.json(cwd .. "/second", "pair_train_history").history
      assert.same({ { 20, 40, 60 }, { 2, 3 } }, { history["0"].step, history["2"].epoch })
   end)

   it("just trains on one rank, with the master's optimizer", function()
      process.succeeded(run(nil, JOB .. "--mode easgd --masters 2 --lr 0.125 --out alone"))
      local own = runs.json(cwd .. "/alone", "pair_train_history").history["0"]
      assert.same({ { 0.125 }, { 40 } }, { own.lr, own.step })
      assert.is_true(own.val_acc[1] > 0.9)
   end)

   files.write(cwd .. "/empty.list", "\n")
   files.write(cwd .. "/gap.list", "train-1.h5\nabsent.h5\n")
   files.write(cwd .. "/model.pt", "\128\2}q\0.")
   local architecture = files.read(files.root .. "/examples/param_server/fashion_cnn.json")
   files.write(cwd .. "/lstm.json", (architecture:gsub('"Flatten"', '"LSTM"')))
   files.write(
      cwd .. "/planar.json",
      (architecture:gsub('"filters"', '"data_format": "channels_first", %0'))
   )

   for _, case in ipairs {
      { JOB .. "--mode adag", "--mode must be one of sgd, easgd, gem" },
      { JOB .. "--early-stopping val_auc,>,2", 'no metric "val_auc"' },
      {
         JOB .. "--processes 3",
         "3 ranks do not fit 1 master and workers of 3 processes; start 4, 7",
      },
      { JOB .. "--masters 3", "at least one for each master but the first; start 5, 6" },
      { "pair.lua empty.list valid.list", "empty.list" },
      { "pair.lua gap.list valid.list", "absent.h5" },
      { "lstm.json train.list valid.list", "LSTM" },
      { "planar.json train.list valid.list", "channels_first" },
      { "model.pt train.list valid.list", "pickle" },
   } do
      it("says once, before training: " .. case[2], function()
         local result = run(3, case[1] .. " --out refused")
         assert.is_true(result.status == 1 or result.status == 2)
         assert.equal(1, process.count(result.stderr, case[2]), result.stderr)
         assert.is_false(files.exists(cwd .. "/refused"))
      end)
   end
end)

it("a cache for a strategy holds only the files that each rank reads", function()
   local script = [[
      local dpt, lfs = require "dptlua", require "lfs"
      local cache = "cache" .. dpt.dist.rank()
      local strategy = dpt.strategy.Downpour()
      local flags = { data = "train.list", val_data = "valid.list", cache_data = cache }
      dpt.data.open(flags, { cache_for = strategy })
      local names = {}
      for folder in lfs.dir(cache) do
         if folder:find "^dptlua" then
            for name in lfs.dir(cache .. "/" .. folder) do
               names[#names + 1] = name:match "%a+%-%d"
            end
         end
      end
      table.sort(names)
      assert(io.open(cache .. ".txt", "w")):write(table.concat(names, " ")):close()
   ]]
   process.succeeded(process.script(script, {}, { ranks = 3, cwd = cwd }))
   for rank, names in ipairs { "valid-1", "train-1 train-2", "train-2 train-3 train-4" } do
      assert.equal(names, files.read(("%s/cache%d.txt"):format(cwd, rank - 1)))
      assert.same({}, files.list(("%s/cache%d"):format(cwd, rank - 1)))
   end
end)
