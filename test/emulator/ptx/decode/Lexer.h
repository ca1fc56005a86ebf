// Cuts PTX into words and punctuation.

#ifndef SPCC_TEST_EMULATOR_PTX_DECODE_LEXER_H
#define SPCC_TEST_EMULATOR_PTX_DECODE_LEXER_H

#include "Lanes.h"

namespace emulator::ptx {

/// A word keeps its dots and double colons, as in `ld.shared::cta.u32`.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { next(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token; }
  std::string_view next();
  bool accept(std::string_view expected);
  void expect(std::string_view expected);
  void skipLine();
  /// Skips the brace at hand and all up to its partner, without cutting words.
  void skipBraces();

private:
  bool skipComment();

  std::string_view token, rest;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_DECODE_LEXER_H
