#include "input/rows/formula.h"

#include "base/utf8.h"
#include "input/rows/names.h"

static bool is_digit(uint32_t c)
{
    return c >= '0' && c <= '9';
}

static Text without_exponent(Text number)
{
    size_t end = number.length;
    while (end > 0 && is_digit((uint8_t)number.data[end - 1]))
        end--;
    bool has_digits = end < number.length;
    end -= end > 0 && (number.data[end - 1] == '+' || number.data[end - 1] == '-');
    bool has_exponent = has_digits && end > 0 && (number.data[end - 1] == 'e' || number.data[end - 1] == 'E');
    return has_exponent ? (Text){number.data, end - 1} : number;
}

/* As any locale shows one: -4.5, -1 234,50 €, -1e-05, +3%. After a plus, spaces mean a telephone number. */
static bool is_signed_number(Text text)
{
    Text number = without_exponent(text);
    bool has_digit = false;
    for (size_t at = 1, bytes = 0; at < number.length; at += bytes) {
        uint32_t c = 0;
        bytes = utf8_decode(number.data + at, number.length - at, &c);
        bool is_space = c == ' ' || c == 0xA0 || c == 0x202F;
        bool is_currency = c == '$' || c == 0xA3 || c == 0xA5 || (c >= 0x20A0 && c <= 0x20BF);
        if (bytes == 0 ||
            !(is_digit(c) || c == '.' || c == ',' || c == '%' || is_currency || (is_space && text.data[0] == '-')))
            return false;
        has_digit |= is_digit(c);
    }
    return has_digit;
}

bool cell_is_formula(Text cell)
{
    if (cell.length > 0 && (cell.data[0] == '\t' || cell.data[0] == '\r'))
        return true;
    Text text = text_trimmed(cell);
    char first = (char)(text.length > 0 ? text.data[0] : ' ');
    return first == '=' || first == '@' || ((first == '+' || first == '-') && !is_signed_number(text));
}

Text cell_unescaped(Text cell)
{
    if (cell.length < 2 || cell.data[0] != '\'')
        return cell;
    Text rest = {cell.data + 1, cell.length - 1};
    return cell_is_formula(rest) ? rest : cell;
}
