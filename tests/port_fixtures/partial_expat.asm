; A partial port: versions, the allocator interface, and a parser whose one rule is "no NUL bytes".
default rel
extern malloc, realloc, free, memchr

struc Parser
    .user_data: resq 1
    .malloc:    resq 1
    .realloc:   resq 1
    .free:      resq 1
    .error:     resq 1
endstruc

ERROR_INVALID_TOKEN equ 4

%macro function 1
    global %1:function
    %1:
%endmacro

section .rodata
version: db "expat_2.5.0", 0

section .data
system_allocator: dq malloc, realloc, free

section .text
function XML_ParserCreate
    xor esi, esi
function XML_ParserCreate_MM    ; (encoding, allocator, separator)
    push rbx
    lea rbx, [system_allocator]
    test rsi, rsi
    cmovnz rbx, rsi
    mov edi, Parser_size
    call [rbx]
    test rax, rax
    jz .done
    mov qword [rax + Parser.user_data], 0
    mov qword [rax + Parser.error], 0
    movups xmm0, [rbx]
    movups [rax + Parser.malloc], xmm0
    mov rdx, [rbx + 16]
    mov [rax + Parser.free], rdx
.done:
    pop rbx
    ret

function XML_ParserFree
    test rdi, rdi
    jz .done
    jmp [rdi + Parser.free]
.done:
    ret

function XML_SetUserData
    mov [rdi + Parser.user_data], rsi
    ret

function XML_GetErrorCode
    mov rax, [rdi + Parser.error]
    ret

function XML_Parse              ; (parser, text, length, is_final)
    push rbx
    mov rbx, rdi
    mov rdi, rsi
    xor esi, esi
    movsxd rdx, edx
    call memchr wrt ..plt
    test rax, rax
    setz al
    movzx eax, al
    jz .done
    mov qword [rbx + Parser.error], ERROR_INVALID_TOKEN
.done:
    pop rbx
    ret

function XML_ExpatVersion
    lea rax, [version]
    ret

function XML_ExpatVersionInfo   ; -> {2, 5, 0}
    mov rax, 5 << 32 | 2
    xor edx, edx
    ret
