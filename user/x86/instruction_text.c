#include <string.h>

#include "x86/instruction.h"
#include "x86/instruction_zydis.h"

static void start_formatter(ZydisFormatter *formatter, enum syntax syntax)
{
	static const struct {
		ZydisFormatterProperty property;
		ZyanUPointer value;
	} settings[] = {
		{ ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE },
		{ ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE },
		{ ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED },
		{ ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED },
		{ ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED },
	};

	ZydisFormatterInit(formatter, syntax == SYNTAX_INTEL ? ZYDIS_FORMATTER_STYLE_INTEL
							     : ZYDIS_FORMATTER_STYLE_ATT);
	for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
		ZydisFormatterSetProperty(formatter, settings[i].property, settings[i].value);
}

static const char *replaced(const char *name, const char *const (*pairs)[2])
{
	for (; (*pairs)[0]; pairs++)
		if (!strcmp(name, (*pairs)[0]))
			return (*pairs)[1];
	return name;
}

/* Of the names that each condition has, compilers and objdump use these. */
static void spell_condition(const char *name, char *spelled, size_t size)
{
	static const char *const usual[][2] = { { "z", "e" },	{ "nz", "ne" }, { "nb", "ae" },
						{ "nbe", "a" }, { "nl", "ge" }, { "nle", "g" },
						{ NULL } };
	int stem = name[0] == 'j' ? 1 : name[0] == 's' ? strlen("set") : strlen("cmov");

	g_snprintf(spelled, size, "%.*s%s", stem, name, replaced(name + stem, usual));
}

static char size_letter(const ZydisDecodedOperand *operand)
{
	return operand->size == 8    ? 'b'
	       : operand->size == 16 ? 'w'
	       : operand->size == 32 ? 'l'
				     : 'q';
}

/* Leaves `spelled` as it is where Zydis has it right. */
static void spell_att(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
		      const char *name, char *spelled, size_t size)
{
	static const char *const usual[][2] = {
		{ "cbw", "cbtw" }, { "cwde", "cwtl" }, { "cdqe", "cltq" },
		{ "cwd", "cwtd" }, { "cdq", "cltd" },  { "cqo", "cqto" },
		{ NULL }
	};

	if (decoded->mnemonic == ZYDIS_MNEMONIC_MOVZX ||
	    decoded->mnemonic == ZYDIS_MNEMONIC_MOVSX || decoded->mnemonic == ZYDIS_MNEMONIC_MOVSXD)
		g_snprintf(spelled, size, "%.4s%c%c", name, size_letter(&operands[1]),
			   size_letter(&operands[0]));
	else if (decoded->meta.category == ZYDIS_CATEGORY_CONVERT &&
		 !decoded->operand_count_visible)
		g_strlcpy(spelled, replaced(name, usual), size);
	else if (uses_vectors(decoded, operands) && name[0] != 'f' && !strstr(name, "cvtsi"))
		g_strlcpy(spelled, name, size);
}

static void respell(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
		    enum syntax syntax, struct instruction_text *result)
{
	const char *name = ZydisMnemonicGetString(decoded->mnemonic);
	const struct instruction_text original = *result;
	const char *start = strstr(original.text, name);
	ZydisInstructionCategory category = decoded->meta.category;
	char spelled[32];

	if (!start)
		return;

	const char *end = start + strcspn(start, " ");
	bool starred = syntax == SYNTAX_ATT && *end && !decoded->raw.imm[0].size &&
		       (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR);

	g_strlcpy(spelled, start, MIN(sizeof(spelled), (size_t)(end - start) + 1));
	if (decoded->mnemonic == ZYDIS_MNEMONIC_NOP)
		end = "";
	if (name[0] == 'j' || category == ZYDIS_CATEGORY_SETCC || category == ZYDIS_CATEGORY_CMOV)
		spell_condition(name, spelled, sizeof(spelled));
	else if (syntax == SYNTAX_ATT)
		spell_att(decoded, operands, name, spelled, sizeof(spelled));
	starred &= !strchr(end, '*');
	/* Most are right already, and printing is slow. */
	if (!starred && g_str_has_prefix(start, spelled) && start + strlen(spelled) == end)
		return;
	g_snprintf(result->text, sizeof(result->text), "%.*s%s%s%s", (int)(start - original.text),
		   original.text, spelled, starred ? " *" : "", end + starred);
}

struct instruction_text instruction_format(const uint8_t *bytes, size_t size, uint64_t address,
					   bool is_32_bit, enum syntax syntax)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	struct instruction_text result;
	ZydisDecodedInstruction decoded;
	ZydisFormatter formatter;
	ZydisDecoder zydis;

	start_zydis(&zydis, is_32_bit);
	start_formatter(&formatter, syntax);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&zydis, bytes, size, &decoded, operands)) ||
	    !ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
		    &formatter, &decoded, operands, decoded.operand_count_visible, result.text,
		    sizeof(result.text), address, NULL)))
		g_snprintf(result.text, sizeof(result.text), ".byte 0x%02x", bytes[0]);
	else
		respell(&decoded, operands, syntax, &result);
	return result;
}
