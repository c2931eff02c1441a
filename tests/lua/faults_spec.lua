--- Slips that other trainers make across ranks, where no other spec shows the right behaviour.
local files = require "support.files"
local process = require "support.process"
local records = require "support.records"

local PRELUDE = [[
local assert, dpt = require "luassert", require "dptlua"
local dist, nn, rank = dpt.dist, dpt.nn, dpt.dist.rank()
local function same_everywhere(x)
   x = type(x) == "number" and dpt.tensor { x } or x:detach()
   assert.same(dist.broadcast(x):totable(), x:totable())
end
]]

local function on_ranks(ranks, source, ...)
   return process.script(PRELUDE .. source, { ... }, { ranks = ranks, timeout = 60 })
end

--- Shards whose records are numbered from 0 by their labels.
local function shards(...)
   local folder, label = files.temp_folder(), 0
   for shard, count in ipairs { ... } do
      local examples = {}
      for index = 1, count do
         examples[index], label = { image = { 0.5 }, label = label }, label + 1
      end
      records.write(("%s/part-%d.tfrecord"):format(folder, shard), examples)
   end
   return folder
end

it("three ranks make the same steps over uneven data, with each sample once an epoch", function()
   local source = [[
      for _, path in ipairs(arg) do
         local train = dpt.data.open(path)
         local model, optimizer, orders = nn.Dense { 64 }, dpt.optim.SGD(), {}
         local run <close> =
            dpt.run { model = model, optimizer = optimizer, train = train, batch = 5, epochs = 3 }
         for epoch in run:epochs() do
            local seen = {}
            for x, y in run:batches() do
               dpt.losses.cross_entropy(model(x), y):backward()
               optimizer:step()
               local all = dist.allgather(y):totable()
               table.move(all, 1, #all, #seen + 1, seen)
            end
            assert.equal(epoch * math.ceil(#train / 5), run:step())
            assert.is_nil(orders[table.concat(seen, " ")], "an epoch repeated an order")
            orders[table.concat(seen, " ")] = true
            table.sort(seen)
            assert.equal(#train, #seen)
            for index, label in ipairs(seen) do
               assert.equal(index - 1, label)
            end
         end
         run:finish()
      end]]
   process.succeeded(on_ranks(3, source, shards(31), shards(10, 50)))
end)

it("copies of one image get crops that differ by sample and epoch, and repeat by seed", function()
   process.succeeded(on_ranks(
      2,
      [[
      local image = (dpt.rand { 1, 64, 64, 3 } * 255 + dpt.zeros { 16, 1, 1, 1 }):to "u8"
      local data = dpt.data.from_tensors(image):map { dpt.transforms.random_crop(2) }
      local function crops(seed)
         local loader <close> = data:loader { batch = 16, seed = seed }
         local list, kinds, count = {}, {}, 0
         for epoch = 1, 2 do
            for x in loader:epoch(epoch) do
               for _, row in ipairs(dist.allgather(x):reshape({ 16, -1 }):totable()) do
                  list[#list + 1] = table.concat(row, " ")
                  count, kinds[ list[#list] ] = count + (kinds[ list[#list] ] and 0 or 1), true
               end
            end
         end
         return list, count
      end
      assert.equal(32, select(2, crops(1)))
      assert.same(crops(1), (crops(1)))
      assert.are_not.same(crops(1), (crops(2)))]]
   ))
end)

it(
   "replicas seeded apart keep the same bits under every optimizer, with layers in fields",
   function()
      process.succeeded(on_ranks(
         2,
         [[
      local Fields = nn.module "Fields"
      function Fields:forward(x)
         return self.zeta(self.alpha(self.frozen(self.mid(x))):tanh())
      end
      for name in ("SGD RMSprop Adagrad Adadelta Adam AdamW Adamax Nadam"):gmatch "%S+" do
         dpt.seed(rank + 1)
         local model = Fields { zeta = nn.Dense { 1 }, alpha = nn.Dense { 3 }, mid = nn.Dense { 5 },
                                frozen = nn.Dense { 4 }:freeze() }
         model:initialize { 1, 2 }
         local start = dist.broadcast(model.frozen.weight:detach()):totable()
         local optimizer = dpt.optim[name] { lr = 0.05 }:bind(model)
         local before = model.mid.weight:totable()
         for _ = 1, 20 do
            dpt.losses.mse(model(dpt.randn { 4, 2 }), dpt.randn { 4, 1 }):backward()
            optimizer:step()
         end
         local names = {}
         for index, entry in ipairs(model:state()) do
            same_everywhere(entry.tensor)
            names[index] = entry.name:match "^%a+"
         end
         assert.equal("alpha alpha frozen frozen mid mid zeta zeta", table.concat(names, " "))
         assert.same(start, model.frozen.weight:totable())
         assert.are_not.same(before, model.mid.weight:totable())
      end]]
      ))
   end
)

it("a plateau is judged by all ranks' samples, and lowers the rate at one step", function()
   process.succeeded(on_ranks(
      2,
      [[
      local model, optimizer = nn.Dense { 1 }, dpt.optim.SGD { lr = 1 }
      local run <close> = dpt.run {
         model = model, optimizer = optimizer, batch = 2, epochs = 4,
         train = dpt.data.from_tensors(dpt.ones { 2, 1 }),
         callbacks = { dpt.callbacks.ReduceOnPlateau { "loss", patience = 2, factor = 0.5 } },
      }
      for epoch in run:epochs() do
         for _ in run:batches() do
            run:log { loss = 10 + (rank == 0 and -epoch or epoch) }
         end
      end
      assert.same({ 1, 0.5 }, { run.history[3].lr, run.history[4].lr })]]
   ))
end)

describe("all ranks end, with one message,", function()
   it("when they pass different types", function()
      local result =
         on_ranks(2, 'dist.allreduce(dpt.ones({ 2 }, { dtype = rank == 0 and "f32" or "i32" }))')
      assert.equal(1, result.status)
      assert.equal(
         1,
         process.count(result.stderr, "rank 1 is at allreduce (sum) of i32 {2} (script.lua:7)")
      )
   end)

   it("when one reads a bad file", function()
      local folder = files.temp_folder()
      for index, class in ipairs { "a", "a", "b", "b" } do
         local picture = files.read(files.root .. "/tests/fixtures/images/rgb.png")
         files.write(
            ("%s/%s/%d.png"):format(folder, class, index),
            index == 4 and "<html>" or picture
         )
      end
      local source = [[dpt.fit { model = nn.Sequential { nn.Flatten(), nn.Dense { 2 } },
         optimizer = dpt.optim.SGD(), train = dpt.data.open(arg[1]), batch = 4 }]]
      local result = on_ranks(3, source, folder)
      assert.equal(1, result.status)
      assert.equal(1, process.count(result.stderr, "b/4.png"), result.stderr)
   end)

   it("when one is killed", function()
      local result =
         on_ranks(3, 'if rank == 1 then os.execute "kill -KILL $PPID" end dist.barrier()')
      assert.equal(137, result.status)
      assert.matches("rank 1 .*signal 9", result.stdout .. result.stderr)
   end)
end)

describe("on this machine", function()
   it("make run gives mpirun what it needs as root and without ssh", function()
      local tools = files.temp_folder()
      files.write(tools .. "/id", "#!/bin/sh\necho 0\n")
      -- Even a dry run carries out the line that calls make again.
      local script = [[chmod +x "$0/id"; make=$(command -v make)
         PATH=$0 "$make" --dry-run run JOBS=1 MAKE="$make --dry-run"]]
      local result = process.run({ "sh", "-c", script, tools }, { cwd = files.root })
      assert.matches("mpirun .*%-%-allow%-run%-as%-root %-%-mca plm_rsh_agent false", result.stdout)
   end)

   local HIDE_GROUPS =
      { "unshare", "--mount", "--cgroup", "mount", "-t", "tmpfs", "none", "/sys/fs/cgroup" }
   if process.run(HIDE_GROUPS).status ~= 0 then
      pending "a container's quota: it needs root, to stand in for the control group's files"
      return
   end
   it("a container's quota limits the threads", function()
      local script = [[mount -t tmpfs none /sys/fs/cgroup
         echo "$1 100000" >/sys/fs/cgroup/cpu.max
         "$0" -e 'print(require("dptlua.core").threads())']]
      local function threads(quota)
         local words =
            { "unshare", "--mount", "--cgroup", "sh", "-c", script, process.executable, quota }
         return tonumber(process.run(words, { env = { OMP_NUM_THREADS = false } }).stdout)
      end
      assert.equal(1, threads "100000")
      assert.equal(tonumber(process.run({ "nproc" }).stdout), threads "max")
   end)
end)
