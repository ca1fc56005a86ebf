#include "decode/Lexer.h"

#include <cctype>

namespace emulator::ptx {
namespace {

bool isWordCharacter(unsigned char character) {
  return std::isalnum(character) || character == '_' || character == '.' ||
         character == '%' || character == '$';
}

size_t tokenLength(std::string_view text) {
  if (text.empty())
    return 0;
  if (text[0] == '"')
    return std::max<size_t>(text.find('"', 1) + 1, 1);
  size_t length = 0;
  while (length < text.size()) {
    if (isWordCharacter(text[length]))
      ++length;
    else if (text.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return std::max<size_t>(length, 1);
}

} // namespace

bool Lexer::skipComment() {
  if (!rest.starts_with("//") && !rest.starts_with("/*"))
    return false;
  std::string_view closer = rest[1] == '/' ? "\n" : "*/";
  size_t end = rest.find(closer);
  rest.remove_prefix(end == rest.npos ? rest.size() : end + closer.size());
  return true;
}

std::string_view Lexer::next() {
  do {
    while (!rest.empty() && static_cast<unsigned char>(rest[0]) <= ' ')
      rest.remove_prefix(1);
  } while (skipComment());
  std::string_view previous = token;
  token = rest.substr(0, tokenLength(rest));
  rest.remove_prefix(token.size());
  return previous;
}

bool Lexer::accept(std::string_view expected) {
  if (token != expected)
    return false;
  next();
  return true;
}

void Lexer::expect(std::string_view expected) {
  if (!accept(expected))
    fail("expected '{}' in the PTX at '{}{}'", expected, token,
         rest.substr(0, 60));
}

void Lexer::skipLine() {
  rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
  next();
}

void Lexer::skipBraces() {
  for (int depth = 1; depth > 0;) {
    if (rest.empty())
      fail("the PTX ends inside braces");
    if (rest[0] == '/' && skipComment())
      continue;
    depth += (rest[0] == '{') - (rest[0] == '}');
    rest.remove_prefix(1);
  }
  next();
}

} // namespace emulator::ptx
