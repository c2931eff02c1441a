-- What param_server.lua does with no arguments: it writes Fashion-MNIST as HDF5 shards, and fills
-- in the flags that were not given.
local dpt = require "dptlua"
local lfs = require "lfs"

local FOLDER, SHARD_SAMPLES = "runs/fashion-shards", 10000

local PRESETS = {
   sgd = { lr = 0.004 },
   easgd = { elastic_lr = 0.05, elastic_momentum = 0.9, sync_every = 4 },
   gem = { gem_lr = 0.05 },
}

--- The list comes last, so that one which exists is whole.
local function write_split(name, dataset)
   local loader <close> = dataset:loader { batch = SHARD_SAMPLES, device = "cpu" }
   local lines = {}
   for images, labels in loader:epoch(1) do
      lines[#lines + 1] = ("%s-%d.h5\n"):format(name, #lines)
      dpt.io.save(
         FOLDER .. "/" .. lines[#lines]:sub(1, -2),
         { features = images:to "u8", labels = labels }
      )
   end
   local path = ("%s/%s.list"):format(FOLDER, name)
   assert(assert(assert(io.open(path .. ".new", "w")):write(table.concat(lines))):close())
   assert(os.rename(path .. ".new", path))
end

--- Rank 0 writes them, as a team of one, so that its loader has all the samples.
local function write_shards()
   local is_writer = dpt.dist.rank() == 0 and not lfs.attributes(FOLDER .. "/valid.list")
   local _ <close> = dpt.dist.split(dpt.dist.rank()):enter()
   if is_writer then
      lfs.mkdir "runs"
      lfs.mkdir(FOLDER)
      local train, valid = dpt.data.open {}
      write_split("train", train)
      write_split("valid", valid)
   end
end

return function(args, given)
   local preset, words = PRESETS[args.mode], {}
   preset.loss, preset.epochs = "categorical_crossentropy", 5
   for key, value in pairs(preset) do
      if given[key] == nil then
         args[key], words[#words + 1] = value, ("--%s %s"):format(key:gsub("_", "-"), value)
      end
   end
   table.sort(words)
   args.model = arg[0]:gsub("%.lua$", "/fashion_cnn.json")
   if not (args.data or args.synthetic) then
      write_shards()
      dpt.dist.barrier()
      args.train_list, args.valid_list = FOLDER .. "/train.list", FOLDER .. "/valid.list"
   end
   if dpt.dist.rank() == 0 and not args.quiet then
      print(
         "No model was given, so this is the demo on Fashion-MNIST: " .. table.concat(words, " ")
      )
   end
end
