--- Datasets of arrays: in files, in memory, and from a function.
local datasets = require "support.datasets"
local dpt = require "dptlua"
local files = require "support.files"
local data = dpt.data

local open, refuses = data.open, datasets.refuses
local X, Y = dpt.tensor { { 1, 2 }, { 3, 4 }, { 5, 6 } }, dpt.tensor({ 1, 0, 2 }, { dtype = "i32" })

local function save(name, arrays, folder)
   local path = (folder or files.temp_folder()) .. "/" .. name
   dpt.io.save(path, arrays)
   return path
end

local function counting(count)
   local numbers = {}
   for index = 1, count do
      numbers[index] = index - 1
   end
   return dpt.tensor(numbers, { dtype = "i32" })
end

local function labels_of(dataset, options, epoch)
   return (select(2, datasets.read(dataset, options, epoch)))
end

describe("array files", function()
   for form, names in pairs {
      ["Keras's names"] = { "x_train", "y_train", "x_test", "y_test" },
      ["a group for each"] = { "train/images", "train/labels", "val/images", "val/labels" },
      ["a group for each role"] = { "images/train", "labels/train", "images/test", "labels/test" },
      ["a name for validation alone"] = { "x", "y", "x_test", "y_test" },
      ["a prefix"] = { "train_X", "train_Y", "valid_X", "valid_Y" },
   } do
      it("hold two splits under " .. form, function()
         local arrays = {
            [names[1]] = X,
            [names[2]] = Y,
            [names[3]] = X:slice(1, 3),
            [names[4]] = Y:slice(1, 3),
         }
         local train, valid = open(save("set.h5", arrays))
         assert.same({ X:totable(), Y:totable() }, { datasets.read(train) })
         assert.same({ { { 5, 6 } }, { 2 } }, { datasets.read(valid) })
      end)
   end

   it("are split by their names, also as npy files", function()
      local folder, other = files.temp_folder(), files.temp_folder()
      for _, name in ipairs { "train_1.npz", "train_2.npz", "val.npz" } do
         save(name, { arr_0 = X, arr_1 = Y }, folder)
      end
      for name, array in pairs { X_train = X, y_train = Y, X_val = X, y_val = Y } do
         save(name .. ".npy", array, other)
      end
      assert.same(
         { 6, 3, 3, 3 },
         { #open(folder), #select(2, open(folder)), #open(other), #select(2, open(other)) }
      )
      assert.same(Y:totable(), labels_of(open(other .. "/X_val.npy")))
   end)

   it("never let validation into training, whatever their names and the pattern", function()
      for _, names in ipairs {
         { "training.h5", "validation.h5" },
         { "trainset.h5", "testset.h5" },
         { "train.h5", "val.h5", "train_val.h5", "mean.npz" },
         { "train_delays_train.h5", "train_delays_val.h5" },
         { "blood_test_train.h5", "blood_test_test.h5" },
      } do
         local folder = files.temp_folder()
         for rows, name in ipairs(names) do
            save(
               name,
               { x = X:slice(1, 1, math.min(rows, 3)), y = Y:slice(1, 1, math.min(rows, 3)) },
               folder
            )
         end
         for _, path in ipairs { folder, folder .. "/*.h5" } do
            local train, valid = open(path, { num_classes = 3 })
            assert.same({ 1, 2 }, { #train, #valid })
         end
      end
   end)

   it("are refused where a guess could pair the wrong arrays", function()
      refuses("--features-name", open, save("set.h5", { ["data/x"] = X, ["data/y"] = Y }))
      local folder = files.temp_folder()
      local first, second = save("a.npy", X, folder), save("b.npy", X, folder)
      save("labels.npy", Y, folder)
      refuses("cannot label both", open, first, { val_data = second, labels_name = "labels" })
      refuses(
         "have one name",
         open,
         files.write(folder .. "/list", first .. "\n" .. save("a.npy", X))
      )
      refuses(
         "has labels, but",
         open,
         save("c.npz", { x = X, y = Y }),
         { val_data = save("d.npz", { x = X, y = dpt.ones { 3, 3 } }) }
      )
      refuses("no label", data.from_tensors, X, Y:to "f32", { num_classes = 3 })
   end)

   it("give the members of a group as several inputs or targets, in sorted order", function()
      local path = save("set.h5", { ["in/b"] = X, ["in/a"] = Y, ["out/1"] = Y, ["out/2"] = X })
      local dataset = open(path, { features_name = "in", labels_name = "/out" })
      assert.same({ {}, { 2 } }, dataset:shape())
      local next_batch, _, _, pass = dataset:loader({ batch = 3 }):epoch(1)
      local _ <close> = pass
      local x, y = next_batch()
      assert.same(
         { Y:totable(), X:totable(), Y:totable(), X:totable() },
         { x[1]:totable(), x[2]:totable(), y[1]:totable(), y[2]:totable() }
      )
   end)

   it(
      "have classes if their targets are one-hot, or whole floats that are said to be labels",
      function()
         local hot = dpt.tensor({ { 0, 1 }, { 1, 0 }, { 0, 1 } }, { dtype = "u8" })
         assert.same({ "0", "1" }, open(save("a.npz", { x = X, y = hot })).classes)
         local path = save("b.npz", { x = X, y = Y:to "f32" })
         assert.same({}, open(path).classes)
         assert.same({ "0", "1", "2", "3" }, open(path, { num_classes = 4 }).classes)
         refuses("0.5", open, save("c.npz", { x = X, y = Y / 2 }), { num_classes = 4 })
      end
   )

   it("list what they hold when a name or a length is wrong", function()
      local path = save("set.h5", { pictures = X, y = Y:slice(1, 2) })
      local holds = '"pictures" f32 {3, 2}, "y" i32 {2}'
      refuses({ path, "--features-name", holds }, open, path)
      refuses(
         { 'no array "z"', "--labels-name", holds },
         open,
         path,
         { features_name = "pictures", labels_name = "z" }
      )
      refuses({ "differ in length", holds }, open, path, { features_name = "pictures" })
      refuses("--labels-name", open, save("set.h5", { x = X, kinds = Y }))
   end)

   it("must agree with each other", function()
      local folder = files.temp_folder()
      save("1.h5", { x = X, y = Y }, folder)
      refuses(
         { save("2.h5", { x = X:slice(2, 1, 1), y = Y }, folder), "{3, 1}", "{3, 2}" },
         open,
         folder
      )
      refuses("3.h5", open, files.write(folder .. "/list", "3.h5\n1.h5"))
   end)

   it("take only scale and normalize when they hold floats", function()
      local dataset = open(save("set.npz", { x = X, y = Y }))
      assert.same(
         { 0, -1 },
         datasets.read(dataset:map { dpt.transforms.normalize({ 1, 4 }, 2) })[1]
      )
      refuses(
         "flip needs images of unsigned bytes",
         dataset.map,
         dataset,
         { dpt.transforms.flip() }
      )
   end)

   it("that memory holds only some of give each sample once, from any batch on", function()
      local folder, ROWS = files.temp_folder(), 96
      for part = 0, 2 do
         local labels = counting(ROWS) + part * ROWS
         local images = (dpt.zeros({ ROWS, 512, 512, 1 }, { dtype = "u8" }))
         save(part .. ".h5", { images = images, labels = labels }, folder)
      end
      local dataset = open(folder, { preload_data = 1 }):map { dpt.transforms.center_crop(1) }
      local order = labels_of(dataset, { batch = 100, shuffle = true })
      local loader <close> = dataset:loader { batch = 100, shuffle = true }
      local next_batch, _, _, pass = loader:epoch(1, 3)
      local _ <close> = pass
      assert.same({ table.unpack(order, 201) }, select(2, next_batch()):totable())
      assert.not_same(
         order,
         labels_of(
            open(folder):map { dpt.transforms.center_crop(1) },
            { batch = 100, shuffle = true }
         )
      )
      table.sort(order)
      assert.same(counting(3 * ROWS):totable(), order)
   end)

   it("are copied to a cache, from which a killed job's copies are swept", function()
      local cache, path = files.temp_folder(), save("set.h5", { x = X, y = Y })
      files.write(cache .. "/dptlua-1f-0/.lock", "")
      files.write(cache .. "/dptlua-1f-0/1-set.h5", "")
      files.write(cache .. "/mine/.lock", "")
      local dataset = open(path, { cache_data = cache })
      os.remove(path)
      assert.same(Y:totable(), labels_of(dataset))
      assert.same(
         { false, true },
         { files.exists(cache .. "/dptlua-1f-0"), files.exists(cache .. "/mine") }
      )
   end)
end)

describe("a dataset", function()
   local hundred = data.from_tensors(dpt.zeros { 100, 1 }, counting(100))

   it("splits in two by a seed, and gives subsets", function()
      local rest, held = hundred:split(0.2)
      assert.same({ 80, 20 }, { #rest, #held })
      local all = table.move(labels_of(held), 1, 20, 81, labels_of(rest))
      table.sort(all)
      assert.same(counting(100):totable(), all)
      assert.same(labels_of(held), labels_of(hundred:subset(20)))
      assert.not_same(labels_of(held), labels_of(hundred:subset(20, { seed = 1 })))
      assert.equal(100, #hundred:subset(1000))
      refuses("leaves one side empty", hundred.split, hundred, 0.001)
   end)

   it("gives at most so many samples in an epoch, and others in the next", function()
      local options = { batch = 8, shuffle = true, samples_per_epoch = 20 }
      assert.equal(20, #labels_of(hundred, options))
      assert.not_same(labels_of(hundred, options), labels_of(hundred, options, 2))
   end)

   it("of tensors refuses lengths that differ", function()
      refuses("has 3 samples", data.from_tensors, X, Y:slice(1, 2))
   end)

   it("of a function draws numbers that depend on the epoch and the sample alone", function()
      local dataset = data.from_function(5, function(index)
         return dpt.rand { 1 }, index % 2
      end, { class_names = { "even", "odd" } })
      local first, labels = datasets.read(dataset, { batch = 2 })
      assert.same({ { 1, 0, 1, 0, 1 }, { "even", "odd" } }, { labels, dataset.classes })
      assert.same(first, (datasets.read(dataset, { batch = 5 })))
      assert.not_same(first, (datasets.read(dataset, { batch = 5 }, 2)))
   end)

   it("of a function names the sample that fails, or has another shape", function()
      local function dataset(third)
         return data.from_function(3, function(index)
            return index < 3 and dpt.zeros { 2 } or third(), 0.5
         end)
      end
      refuses(
         { "sample 3", "no luck" },
         datasets.read,
         dataset(function()
            error "no luck"
         end)
      )
      refuses(
         { "sample 3", "expected f32 {2}" },
         datasets.read,
         dataset(function()
            return dpt.zeros { 3 }
         end)
      )
   end)
end)
