local datasets = require "support.datasets"
local dpt = require "dptlua"
local files = require "support.files"
local lfs = require "lfs"
local process = require "support.process"

local open, idx, refuses = dpt.data.open, datasets.idx, datasets.refuses

local function labels_of(dataset)
   return (select(2, datasets.read(dataset)))
end

local function link(target, path)
   assert(lfs.link(target, path, true))
end

describe("IDX", function()
   local IMAGES, LABELS = "/train-images-idx3-ubyte", "/train-labels-idx1-ubyte"
   local folder

   local function gzip(name)
      process.succeeded(process.run { "gzip", folder .. name })
      return folder .. name .. ".gz"
   end

   before_each(function()
      folder = files.temp_folder()
      files.write(folder .. IMAGES, idx({ 2, 1, 3 }, "\1\2\3\4\5\255"))
      files.write(folder .. LABELS, idx({ 2 }, "\2\0"))
      files.write(folder .. "/t10k-images.idx3-ubyte", idx({ 1, 1, 3 }, "\7\8\9"))
      files.write(folder .. "/t10k-labels.idx1-ubyte", idx({ 1 }, "\1"))
   end)

   it("opens four files as two splits, gzipped or not", function()
      gzip(IMAGES)
      local train, valid = open(folder)
      assert.same({ 2, 1 }, { #train, #valid })
      assert.same({ 1, 3, 1 }, train:shape())
      assert.same({ "0", "1", "2" }, train.classes)
      assert.same(train.classes, valid.classes)
      local images, labels = datasets.read(train)
      assert.same({ { { { 1 }, { 2 }, { 3 } } }, { { { 4 }, { 5 }, { 255 } } } }, images)
      assert.same({ 2, 0 }, labels)
      assert.same({ { { { 7 }, { 8 }, { 9 } } } }, (datasets.read(valid)))
   end)

   it("opens two files as one split", function()
      local train, valid = open(datasets.numbered(5, 2))
      assert.equal(5, #train)
      assert.is_nil(valid)
   end)

   it("reads a last dimension of channels", function()
      files.write(folder .. IMAGES, idx({ 2, 1, 1, 2 }, "\1\2\3\4"))
      local train = open(folder):map { dpt.transforms.resize { 1, 2 } }
      assert.same({ { { 3, 4 }, { 3, 4 } } }, datasets.read(train)[2])
   end)

   it("opens Fashion-MNIST by default, with its class names", function()
      local train, valid = open {}
      assert.same({ 60000, 10000 }, { #train, #valid })
      assert.same({ 28, 28, 1 }, valid:shape())
      assert.equal("T-shirt/top", train:class_name(0))
      assert.equal("Ankle boot", valid:class_name(9))
      local loader <close> = train:loader { batch = 5 }
      for x, y in loader:epoch(1) do -- luacheck: ignore 512 (the first batch is enough)
         assert.same({ 9, 0, 0, 3, 0 }, y:totable())
         assert.equal(76247, x:slice(1, 1, 1):sum():item()) -- as NumPy reads the file
         break
      end
   end)

   for cause, bytes in pairs {
      ["truncated"] = idx({ 2, 1, 3 }, "\1\2\3\4\5"),
      ["holds more than its shape {2, 1, 3}"] = idx({ 2, 1, 3 }, "\1\2\3\4\5\6\7"),
      ["too short for shape {2000000000, 28, 28}"] = idx({ 2000000000, 28, 28 }, ""),
      ["too large"] = idx({ 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF }, ""),
      ["not an IDX file"] = "<html>Not found</html>",
      ["element type 0x0D"] = "\0\0\x0D\1\0\0\0\1\0\0\0\0",
      ["found {2, 3}"] = idx({ 2, 3 }, "\1\2\3\4\5\6"),
      ["found {2, 0, 3}"] = idx({ 2, 0, 3 }, ""),
      ["do not fit the 1 images"] = idx({ 1, 1, 3 }, "\1\2\3"),
   } do
      it("refuses images: " .. cause, function()
         refuses({ files.write(folder .. IMAGES, bytes), cause }, open, folder)
      end)
   end

   it("refuses a gzip file that is cut or damaged", function()
      local path = gzip(IMAGES)
      local bytes = files.read(path)
      for _, cut in ipairs { 4, 12 } do
         refuses({ files.write(path, bytes:sub(1, -cut - 1)), "truncated" }, open, folder)
      end
      files.write(path, bytes:sub(1, -9) .. "\0\0\0\0" .. bytes:sub(-4))
      refuses({ path, "damaged" }, open, folder)
   end)

   it("names a missing file", function()
      os.remove(folder .. "/t10k-labels.idx1-ubyte")
      refuses("t10k-labels-idx1-ubyte is missing", open, folder)
   end)

   it("refuses a validation label that training lacks", function()
      files.write(folder .. "/t10k-labels.idx1-ubyte", idx({ 1 }, "\3"))
      refuses(
         { "t10k-images", "has label 3, but the classes have the labels 0 to 2" },
         open,
         folder
      )
   end)
end)

describe("class folders", function()
   it("are numbered in sorted order, and walked at any depth", function()
      local train, valid = open(datasets.tree { "b/1.png", "a/x/y/1.JPEG", "a/2.png", "B b/bare" })
      assert.same({ "B b", "a", "b" }, train.classes)
      assert.same({ 0, 1, 1, 2 }, labels_of(train))
      assert.same({ 10, 14, 3 }, train:shape())
      assert.is_nil(valid)
   end)

   it("give their files in sorted order", function()
      local folder, decoded = files.temp_folder(), datasets.expected "decoded"
      local names, expected = { "alpha.png", "gray.png", "one_bit.png", "palette.png" }, {}
      for _, index in ipairs { 3, 1, 4, 2 } do
         files.write(folder .. "/a/" .. names[index], files.read(datasets.fixtures .. names[index]))
         expected[index] = decoded[names[index]]
      end
      assert.same(expected, (datasets.read((open(folder)))))
   end)

   for _, name in ipairs { "val", "valid", "validation", "test" } do
      it("are two splits under train and " .. name .. ", with training's numbers", function()
         local train, valid = open(datasets.tree {
            "train/a/1.png",
            "train/b/1.png",
            "train/c/1.png",
            name .. "/a/1.png",
            name .. "/c/1.png",
         })
         assert.same({ 0, 1, 2 }, labels_of(train))
         assert.same({ 0, 2 }, labels_of(valid))
         assert.same({ "a", "b", "c" }, valid.classes)
      end)
   end

   it("are two splits under other usual names, and inside a folder that wraps them", function()
      for train, valid in pairs {
         Train = "Test",
         training = "eval",
         seg_train = "seg_test",
         ["x/y/train"] = "x/y/dev",
      } do
         local first, second =
            open(datasets.tree { train .. "/a/1.png", train .. "/b/1.png", valid .. "/b/1.png" })
         assert.same({ { "a", "b" }, { 1 } }, { first.classes, labels_of(second) })
      end
      assert.same({ "a", "b" }, open(datasets.tree { "images/a/1.png", "images/b/1.png" }).classes)
      assert.equal(2, #open(datasets.tree { "freight train/1.png", "test tube/1.png" }).classes)
   end)

   it("give way to a list where they have no classes, and may have one for validation", function()
      local folder = datasets.tree { "train/1.png", "test/1.png" }
      files.write(folder .. "/train.csv", "train/1.png,cat")
      assert.same({ "cat" }, open(folder).classes)
      local names = {}
      for number = 0, 11 do
         names[#names + 1] = ("train/%d/1.png"):format(number)
      end
      folder = datasets.tree(names)
      files.write(folder .. "/val.txt", "train/2/1.png 2")
      local _, valid = open(folder)
      assert.equal("2", valid:class_name(labels_of(valid)[1]))
   end)

   it("tell a class named train from a split", function()
      assert.same({ "car", "train" }, open(datasets.tree { "car/1.png", "train/1.png" }).classes)
      assert.same({ "a", "b" }, open(datasets.tree { "train/a/1.png", "train/b/1.png" }).classes)
   end)

   it("pass over hidden files and notes", function()
      local folder = datasets.tree {
         "a/1.png",
         "a/._1.png",
         "a/.ipynb_checkpoints/1.png",
         ".cache/1.png",
         "__MACOSX/a/1.png",
      }
      for _, path in ipairs { "/.DS_Store", "/README", "/a/Thumbs.db", "/a/boxes.txt" } do
         files.write(folder .. path, "notes")
      end
      local train = open(folder)
      assert.same({ "a" }, train.classes)
      assert.equal(1, #train)
   end)

   it("follow links to classes, folders and files", function()
      local folder = datasets.tree { "a/1.png" }
      local outside = datasets.tree { "x/1.png", "x/2.png", "y/1.png" }
      link(outside .. "/x", folder .. "/b")
      link(outside .. "/y", folder .. "/a/more")
      link("1.png", folder .. "/a/again.png")
      assert.same({ 0, 0, 0, 1, 1 }, labels_of(open(folder)))
   end)

   it("are unchanged by loops of links", function()
      local folder = datasets.tree { "train/a/x/1.png", "train/b/1.png", "val/a/1.png" }
      for path, target in pairs {
         ["train/here"] = ".",
         ["train/above"] = "..",
         ["train/a/self"] = "self",
         ["train/a/top"] = "../..",
         ["train/a/x/up"] = "..",
         ["train/a/twin"] = "x",
         ["train/a/to_b"] = "../b",
         ["train/b/to_a"] = "../a",
      } do
         link(target, folder .. "/" .. path)
      end
      local train = open(folder)
      assert.same({ "a", "b" }, train.classes)
      assert.same({ 0, 1 }, labels_of(train))
   end)

   it("name what is wrong with their layout", function()
      refuses("the class 'z'", open, datasets.tree { "train/a/1.png", "val/z/1.png" })
      refuses("/val has no class folders", open, datasets.tree { "train/a/1.png", "val/1.png" })
      refuses("has no class folders", open, files.temp_folder())

      local folder = datasets.tree { "a/1.png" }
      files.make_folder(folder .. "/b")
      refuses(folder .. "/b holds no images", open, folder)
      link("gone", folder .. "/c")
      refuses(folder .. "/c is a link to something that is missing", open, folder)
   end)

   it("name an image of another size", function()
      local folder = datasets.tree { "a/1.png" }
      local path = files.write(folder .. "/a/2.png", files.read(datasets.fixtures .. "turned.png"))
      local train = open(folder)
      refuses({ path, "14 x 10", "10 x 14", "resize" }, train.shape, train)
      assert.same({ 8, 8, 3 }, train:map({ dpt.transforms.resize(8) }):shape())
   end)
end)

describe("synthetic data", function()
   it("is ImageNet's size, with no validation", function()
      local train, valid = open { synthetic = true, size = 8 }
      assert.equal(1281167, #train)
      assert.equal(1000, #train.classes)
      assert.same({ 8, 8, 3 }, train:shape())
      assert.is_nil(valid)
      assert.same({ 256, 256, 3 }, open({ synthetic = true }):shape())
   end)

   it("has as many classes as --num-classes says", function()
      local args = dpt.cli(""):parse { "--synthetic", "--size=4", "--num-classes=3", "--quiet" }
      local train = open(args)
      assert.same({ "0", "1", "2" }, train.classes)
      local loader <close> = train:loader { batch = 200, samples_per_epoch = 200 }
      for _, y in loader:epoch(1) do
         assert.same({ 0, 2 }, { y:min():item(), y:max():item() })
      end
   end)

   it("is not augmented under no_augment", function()
      local options = { batch = 16, samples_per_epoch = 16 }
      local train = open { synthetic = true, size = 2, no_augment = true }
      local mapped = train:map { dpt.transforms.flip() }
      assert.same(datasets.read(train, options), (datasets.read(mapped, options)))
   end)

   it("has uniform pixels and labels", function()
      local loader <close> = open({ synthetic = true, size = 4 }):loader { batch = 20000 }
      for x, y in loader:epoch(1) do -- luacheck: ignore 512 (the first batch is enough)
         assert.same({ 0, 255 }, { x:min():item(), x:max():item() })
         assert.same({ 0, 999 }, { y:min():item(), y:max():item() })
         assert.near(127.5, x:mean():item(), 1)
         assert.near(499.5, y:mean():item(), 10)
         break
      end
   end)
end)

describe("dpt.data.open", function()
   it("takes its path from the flags", function()
      assert.equal(3, #open { data = datasets.numbered(3, 2), epochs = 5 })
   end)

   it("names a wrong argument", function()
      local folder = files.temp_folder()
      refuses({ folder .. "/none", "No such file" }, open, folder .. "/none")
      refuses("set.h5 is not an HDF5", open, files.write(folder .. "/set.h5", "\x89HDF"))
      refuses("a path or", open)
      refuses("a path", open, { data = true })
      refuses("not both", open, { data = folder, synthetic = true })
      refuses("size must be from 1", open, { synthetic = true, size = 0 })
      refuses("too large", open, { synthetic = true, size = 60000 })
   end)

   it("refuses the same classes as from_tensors does", function()
      local folder, x = datasets.numbered(3, 2), dpt.zeros { 2, 3 }
      local y = dpt.tensor({ 0, 1 }, { dtype = "i32" })
      local function both_refuse(text, given)
         refuses(text, open, folder, given)
         refuses(text, dpt.data.from_tensors, x, y, given)
      end
      for _, names in ipairs { {}, { "0", 1 }, { "0", nil, "2" }, { "0", other = "1" } } do
         both_refuse({ "class_names must be", "a list of names" }, { class_names = names })
      end
      both_refuse("at most 1000000 classes", { num_classes = 1000001 })
   end)

   it("gives datasets that refuse a label they lack", function()
      local train = open(datasets.numbered(3, 2))
      assert.equal("2", train:class_name(2.0))
      for _, label in ipairs { -1, 3, 0.5, "1" } do
         refuses("from 0 to 2", train.class_name, train, label)
      end
      refuses("dataset:class_name(", train.class_name, 1)
   end)
end)
