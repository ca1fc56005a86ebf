#include "MachineCode.h"
#include "support/Error.h"

#include "llvm/Object/ELFObjectFile.h"

namespace spcc::codegen {

sprun::schema::CodeT linkObject(llvm::StringRef object, size_t kernels) {
  using namespace llvm::object;
  using llvm::cantFail;
  std::unique_ptr<ObjectFile> file = cantFail(
      ObjectFile::createELFObjectFile(llvm::MemoryBufferRef(object, "")));
  sprun::schema::CodeT code;
  std::map<uint64_t, int64_t> starts;
  for (SectionRef section : file->sections()) {
    if (!(ELFSectionRef(section).getFlags() & llvm::ELF::SHF_ALLOC))
      continue;
    code.bytes.resize(llvm::alignTo(code.bytes.size(), section.getAlignment()));
    starts[section.getIndex()] = std::ssize(code.bytes);
    llvm::append_range(code.bytes, cantFail(section.getContents()));
  }
  auto locate = [&](SymbolRef symbol) -> int64_t {
    section_iterator section = cantFail(symbol.getSection());
    if (section == file->section_end())
      throw sprun::failure("a generated kernel calls {}",
                           cantFail(symbol.getName()).str());
    return starts.at(section->getIndex()) + cantFail(symbol.getValue());
  };

  for (SectionRef section : file->sections()) {
    for (ELFRelocationRef relocation : section.relocations()) {
      int64_t to =
          locate(*relocation.getSymbol()) + cantFail(relocation.getAddend());
      if (relocation.getType() != llvm::ELF::R_X86_64_PC32)
        throw sprun::failure("a generated kernel depends on its address");
      int64_t from =
          starts.at(cantFail(section.getRelocatedSection())->getIndex()) +
          relocation.getOffset();
      llvm::support::endian::write32le(&code.bytes[from], to - from);
    }
  }

  llvm::StringMap<SymbolRef> symbols;
  for (SymbolRef symbol : file->symbols())
    symbols[cantFail(symbol.getName())] = symbol;
  for (size_t number = 0; number < kernels; ++number)
    code.entries.push_back(
        locate(symbols.at(sprun::kernels::getEntryName(number))));
  return code;
}

} // namespace spcc::codegen
