#include "decode/Syntax.h"

#include "decode/Lexer.h"

#include <cctype>
#include <charconv>

namespace emulator::ptx {

std::optional<Type> parseType(std::string_view name) {
  static const std::map<std::string_view, Type> types{
      {"b8", {Type::Bits, 8}},
      {"b16", b16},
      {"b32", b32},
      {"b64", b64},
      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},
      {"u32", {Type::Unsigned, 32}},
      {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},
      {"s32", {Type::Signed, 32}},
      {"s64", {Type::Signed, 64}},
      {"f32", f32},
      {"f64", f64},
      {"bf16", bf16},
      {"bf16x2", bf16x2},
      {"pred", pred}};
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string_view> splitAtDots(std::string_view word) {
  std::vector<std::string_view> parts;
  while (!word.empty()) {
    size_t length = std::min(word.find('.'), word.size());
    if (length)
      parts.push_back(word.substr(0, length));
    word.remove_prefix(std::min(length + 1, word.size()));
  }
  return parts;
}

namespace {

template <typename T, typename... Base>
T parseNumber(std::string_view text, Base... base) {
  T value{};
  auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  if (error != std::errc() || end != text.end())
    fail("'{}' is not a number", text);
  return value;
}

bool hasPrefix(std::string_view text, char letter) {
  return text.size() > 2 && text[0] == '0' && std::tolower(text[1]) == letter;
}

uint64_t parseInteger(std::string_view text) {
  if (text.ends_with('U'))
    text.remove_suffix(1);
  if (hasPrefix(text, 'x') || hasPrefix(text, 'b'))
    return parseNumber<uint64_t>(text.substr(2), hasPrefix(text, 'x') ? 16 : 2);
  return parseNumber<uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

class Parser : Lexer {
public:
  using Lexer::Lexer;

  Function function() {
    Function function;
    while (peek().starts_with('.'))
      next();
    function.results = parameters();
    next();
    function.parameters = parameters();
    while (peek().starts_with('.')) {
      uint32_t &product = function.directives[next().substr(1)] = 1;
      while (std::isdigit(peek()[0])) {
        product *= parseInteger(next());
        accept(",");
      }
    }
    function.body = scope();
    return function;
  }

  Variable variable() { return declarator(attributes()); }

private:
  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (accept("("))
      for (; !accept(")"); accept(","))
        list.push_back(variable());
    return list;
  }

  Variable attributes() {
    Variable variable;
    // What follows .ptr describes the memory that is pointed at.
    bool isPointer = false;
    while (peek().starts_with('.'))
      for (std::string_view word : splitAtDots(next())) {
        if (word == "align") {
          size_t alignment = parseInteger(next());
          variable.alignment = isPointer ? variable.alignment : alignment;
        } else if (auto type = parseType(word)) {
          variable.type = *type;
        } else if (word == "ptr") {
          isPointer = true;
        } else if (word == "extern") {
          variable.isExtern = true;
        } else if (word == "reg" || word == "param" || word == "local" ||
                   word == "shared" || word == "global" || word == "const") {
          variable.space = isPointer ? variable.space : word;
        } else if (word != "visible" && word != "weak") {
          fail("unknown attribute .{} in a declaration", word);
        }
      }
    variable.alignment =
        std::max<size_t>(variable.alignment, variable.type.bytes());
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = next();
    if (accept("<")) {
      variable.isFamily = true;
      next();
      expect(">");
    }
    while (accept("[")) {
      variable.elements *= peek() == "]" ? 0 : parseInteger(next());
      expect("]");
    }
    if (accept("="))
      variable.initializer =
          accept("{") ? arguments("}") : std::vector{argument()};
    return variable;
  }

  std::vector<Statement> scope() {
    std::vector<Statement> statements;
    expect("{");
    while (!accept("}")) {
      if (peek() == ".loc")
        skipLine();
      else if (accept(".pragma"))
        arguments(";");
      else if (!accept(";"))
        statements.push_back(statement());
    }
    return statements;
  }

  Statement statement() {
    if (peek() == "{")
      return {.kind = Statement::Scope, .body = scope()};
    Statement statement;
    if (peek().starts_with('.')) {
      statement.kind = Statement::Declaration;
      Variable common = attributes();
      do
        statement.variables.push_back(declarator(common));
      while (accept(","));
      expect(";");
      return statement;
    }
    auto start = peek().begin();
    if (accept("@"))
      statement.guard = argument();
    statement.name = next();
    if (accept(":")) {
      statement.kind = Statement::Label;
      if (!accept(".branchtargets"))
        return statement;
      statement.kind = Statement::BranchTargets;
    }
    statement.arguments = arguments(";");
    statement.text = {start, peek().begin()};
    statement.text = statement.text.substr(0, statement.text.find(';'));
    return statement;
  }

  std::vector<Argument> arguments(std::string_view closer) {
    std::vector<Argument> list;
    while (!accept(closer)) {
      if (!list.empty())
        expect(",");
      list.push_back(argument());
    }
    return list;
  }

  Argument argument() {
    if (accept("{"))
      return {.kind = Argument::List, .items = arguments("}")};
    if (accept("("))
      return {.kind = Argument::List, .items = arguments(")")};
    if (accept("["))
      return {.kind = Argument::Memory, .items = arguments("]")};
    Argument word;
    word.negated = accept("!") || accept("-");
    word.text = next();
    if (word.text.empty())
      fail("the PTX ends inside a statement");
    if (std::isdigit(word.text[0]))
      word.kind = Argument::Literal;
    if (accept("+") || peek() == "-") {
      bool isNegative = accept("-");
      uint64_t magnitude = parseInteger(next());
      word.offset = isNegative ? -magnitude : magnitude;
    }
    if (accept("|"))
      return {.kind = Argument::Pair, .items = {word, argument()}};
    return word;
  }
};

} // namespace

uint64_t parseLiteral(std::string_view text, bool negated, Type type) {
  bool isSingle = hasPrefix(text, 'f'), isDouble = hasPrefix(text, 'd');
  if (!isSingle && !isDouble && type.kind != Type::Float)
    return negated ? -parseInteger(text) : parseInteger(text);
  double value = 0;
  if (isSingle || isDouble) {
    uint64_t bits = parseNumber<uint64_t>(text.substr(2), 16);
    if (!negated && type.bits == (isSingle ? 32 : 64))
      return bits;
    value = isSingle ? std::bit_cast<float>(uint32_t(bits))
                     : std::bit_cast<double>(bits);
  } else {
    value = parseNumber<double>(text);
  }
  value = negated ? -value : value;
  return type.bits == 64 ? std::bit_cast<uint64_t>(value)
                         : std::bit_cast<uint32_t>(float(value));
}

Module::Module(std::string_view text) {
  Lexer lexer(text);
  while (!lexer.peek().empty()) {
    std::string_view first = lexer.peek(), name;
    if (first == ".version" || first == ".target" || first == ".address_size" ||
        first == ".file") {
      lexer.skipLine();
      continue;
    }
    bool isFunction = false;
    int depth = 0;
    while (lexer.peek() != "{" && lexer.peek() != ";") {
      std::string_view token = lexer.next();
      if (token.empty())
        fail("the PTX ends inside a declaration");
      isFunction |= token == ".entry" || token == ".func";
      depth += (token == "(") - (token == ")");
      if (name.empty() && depth == 0 &&
          (std::isalpha(token[0]) || token[0] == '_' || token[0] == '$'))
        name = token;
    }
    bool hasBraces = lexer.peek() == "{";
    if (hasBraces)
      lexer.skipBraces();
    lexer.accept(";");
    if (!isFunction || hasBraces)
      (isFunction ? functions : variables)[name] = {first.begin(), text.end()};
  }
}

std::optional<Function> Module::function(std::string_view name) const {
  auto found = functions.find(name);
  if (found == functions.end())
    return std::nullopt;
  return Parser(found->second).function();
}

std::optional<Variable> Module::variable(std::string_view name) const {
  auto found = variables.find(name);
  if (found == variables.end())
    return std::nullopt;
  return Parser(found->second).variable();
}

} // namespace emulator::ptx
