; Creates and frees a parser. It refuses every document.
default rel
extern calloc, free

struc Parser
    .user_data: resq 1          ; Must come first: XML_GetUserData reads it.
endstruc

section .text

global XML_ParserCreate:function
XML_ParserCreate:               ; (encoding) -> parser
    mov edi, 1
    mov esi, Parser_size
    jmp calloc wrt ..plt

global XML_ParserFree:function
XML_ParserFree:                 ; (parser)
    jmp free wrt ..plt

global XML_Parse:function
XML_Parse:                      ; (parser, text, length, is_final) -> status
    xor eax, eax                ; XML_STATUS_ERROR
    ret
